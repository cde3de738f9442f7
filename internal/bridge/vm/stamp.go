package vm

import (
	"hash/maphash"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/driver"
	"gorgonia.org/gorgonia"
)

// stamp tells one state of an input from another.
type stamp struct {
	value    gorgonia.Value
	version  uint64
	checksum uint64
}

// note records an input's state, and reports whether it has changed.
func (m *Machine) note(in *input, now stamp) (changed bool) {
	changed, in.last = now != in.last, now
	if changed && in.frozen {
		m.frozenVersion++
	}
	return changed
}

var checksumSeed = maphash.MakeSeed()

// fingerprint changes when a frozen input is written in place. Package optim counts its steps in
// the version. Gorgonia's solvers tell nobody, so a weight that they may step is hashed whole.
// Any other input is sampled, which is enough to notice a tensor that was filled anew and bound again.
func (in *input) fingerprint(memory driver.Buffer) (version, checksum uint64) {
	const samples, sampleBytes = 32, 8
	bytes := driver.Elements[byte](memory)
	hashWhole := len(bytes) <= samples*sampleBytes
	if w := in.weight; w != nil {
		version = w.version.Load()
		hashWhole = hashWhole || !w.spent.Load() && (isTrained(w.node) || bridge.HasDual(w.node))
	}
	if hashWhole {
		return version, maphash.Bytes(checksumSeed, bytes)
	}
	var sampled [samples * sampleBytes]byte
	for i := range samples {
		copy(sampled[i*sampleBytes:][:sampleBytes], bytes[(len(bytes)-sampleBytes)*i/(samples-1):])
	}
	return version, maphash.Bytes(checksumSeed, sampled[:])
}
