package cpu

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver/conformance"
)

// onEveryTarget runs a test in both types on each instruction set of the machine.
func onEveryTarget(t *testing.T, test func(t *testing.T, d *device, o conformance.Options)) {
	for i, isa := range simd.Available() {
		for _, typ := range []conv.Type{conv.Float32, conv.Float64} {
			o := conformance.Options{Type: typ, Random: 10, Seed: uint64(2*i) + uint64(typ), Once: i > 0, MaxFLOP: 2e6}
			if testing.Short() {
				o.Random, o.Once, o.MaxFLOP = 0, true, 3e5
			}
			t.Run(isa.Name+"/"+typ.String(), func(t *testing.T) {
				t.Parallel()
				test(t, newDevice(isa), o)
			})
		}
	}
}

func TestSolversConform(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, d *device, o conformance.Options) {
		for _, s := range d.Solvers() {
			if err := conformance.Run(d, s, o).Err(); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestGEMMConforms(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, d *device, o conformance.Options) {
		if err := conformance.RunGEMM(d, o).Err(); err != nil {
			t.Error(err)
		}
	})
}
