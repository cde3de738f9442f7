package gpu_test

import (
	"bytes"
	"debug/elf"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// Usually one kernel is compared under each HIP. The long form compares every function, the targets taking turns.
func TestLeavingOutTheHeaderChangesNoCode(t *testing.T) {
	if testing.Short() {
		t.Skip("runs AMD's compiler")
	}
	t.Parallel()
	testenv.MovedToHIP7(t) // and this process goes on with HIP 6
	targets := []string{"gfx942"}
	if testenv.Long() {
		targets = []string{"gfx942", "gfx1100", "gfx90a", "gfx1201", "gfx906"}
	}
	compared := 0
	for turn, target := range targets {
		loader := gputest.Offline(t, target)
		for _, r := range oneIn(len(targets), turn, everyFunction(gputest.NewSampler(t, loader.Target()))) {
			// This one has a barrier, a division and an atomic addition.
			if !r.spec.Headerless || !testenv.Long() && r.spec.Name != "screen" {
				continue
			}
			compared++
			// The header has another type of this name, so the compiler cannot fall back on it.
			without := withSource(r.spec, "typedef char float4;\n")
			// This one is tried without the header first, and compiles only with it.
			with := withSource(r.spec, "typedef float4 FromTheHeader;\n")
			objects := must(loader.Load(without, with))
			// These are the instructions, the kernel's descriptor and its metadata.
			for _, name := range []string{".text", ".rodata", ".note"} {
				if !bytes.Equal(section(objects[0], name), section(objects[1], name)) {
					t.Errorf("the %s of %s differs for %s", name, r.spec.Call(), target)
				}
			}
		}
	}
	if compared == 0 {
		t.Error("no kernel leaves out the header")
	}
}

func withSource(spec kernel.Spec, source string) kernel.Spec {
	spec.Sources = append(slices.Clip(spec.Sources), source)
	return spec
}

func section(object kernel.Kernel, name string) []byte {
	file := must(elf.NewFile(bytes.NewReader(object.(*gpu.CodeObject).Code)))
	return must(file.Section(name).Data())
}
