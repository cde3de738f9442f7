package bridge

import (
	"fmt"
	"maps"
	"slices"

	"gorgonia.org/gorgonia"
)

// A TapeMachine lets an op work in place on a node that nothing reads later, even if
// another node shares its memory. A layer must copy such an input before its gradients need it.

// effects is what an op may do with its inputs' memory.
type effects struct {
	aliases bool // its result may be one of its inputs, or a view of one
	writes  bool // it may write the input that its OverwritesInput names
}

// knownEffects is keyed by type name, since Gorgonia exports few of its ops.
// Any op that is not here may do both.
var knownEffects = map[string]effects{
	// These return an input only after overwriting it, which has spoiled its other views already.
	"gorgonia.elemBinOp":   {writes: true},
	"gorgonia.elemUnaryOp": {writes: true},

	// These claim to overwrite their input, to be given its register, but only read it.
	"gorgonia.reshapeOp":   {aliases: true},
	"gorgonia.transposeOp": {aliases: true},
	"gorgonia.repeatOp":    {aliases: true},
	"gorgonia.sumOp":       {},
	"*gorgonia.maxOp":      {},
	"gorgonia.sliceIncrOp": {},
	"gorgonia.readOp":      {},

	"*bridge.Classes":           {},
	"gorgonia.sizeOp":           {},
	"gorgonia.linAlgBinOp":      {},
	"gorgonia.im2colOp":         {},
	"gorgonia.col2imOp":         {},
	"*gorgonia.softmaxOp":       {},
	"*gorgonia.softmaxDiffOp":   {},
	"*gorgonia.maxPoolOp":       {},
	"*gorgonia.maxPoolDiffOp":   {},
	"*gorgonia.BatchNormOp":     {},
	"*gorgonia.batchnormDiffOp": {},
}

// OpType names the type of a node's op. Ops are known by that, and not by what they print,
// since a user's op may print any name.
func OpType(n *gorgonia.Node) string { return fmt.Sprintf("%T", n.Op()) }

func (w *wiring) effectsOf(n *gorgonia.Node) (e effects, known bool) {
	if _, ours := n.Op().(*Op); ours || n.Op() == nil {
		return effects{}, true
	}
	if OpType(n) == "gorgonia.concatOp" {
		return effects{aliases: len(w.inputs[n]) == 1}, true
	}
	if e, known = knownEffects[OpType(n)]; !known {
		e = effects{aliases: true, writes: true}
	}
	return e, known
}

// overwritten returns the IDs of the nodes whose memory may be written before their last
// reader has run, and the IDs of our ops whose result's memory may be written at all.
func (w *wiring) overwritten() (overwritten map[int64]bool, written map[uint64]bool) {
	owners := map[*gorgonia.Node]map[*gorgonia.Node]bool{} // the nodes that may have allocated each one's memory
	targets := map[*gorgonia.Node]gorgonia.Nodes{}         // by owner, the nodes that an op may write in place
	overwritten, written = map[int64]bool{}, map[uint64]bool{}
	isSet := func(n *gorgonia.Node) bool { return OpType(n) == "gorgonia.letOp" }
	for _, n := range w.nodes {
		e, known := w.effectsOf(n)
		owners[n] = map[*gorgonia.Node]bool{n: true}
		if e.aliases {
			for _, input := range w.inputs[n] {
				maps.Copy(owners[n], owners[input])
			}
		}
		if !e.writes || n.Op().OverwritesInput() < 0 || n.Op().OverwritesInput() >= len(w.inputs[n]) {
			continue
		}
		target := w.inputs[n][n.Op().OverwritesInput()]
		for owner := range owners[target] {
			targets[owner] = append(targets[owner], target)
		}
		// The machine waits for the target's own readers, unless the result goes to
		// gorgonia.Set. An op that we do not know may write without being told to.
		if !known || slices.ContainsFunc(w.readers[n], isSet) {
			overwritten[target.ID()] = true
		}
	}
	for _, n := range w.nodes {
		if o, ours := n.Op().(*Op); ours && len(targets[n]) > 0 {
			written[o.id] = true
		}
		for owner := range owners[n] {
			if slices.ContainsFunc(targets[owner], func(target *gorgonia.Node) bool { return target != n }) {
				overwritten[n.ID()] = true
			}
		}
	}
	return overwritten, written
}
