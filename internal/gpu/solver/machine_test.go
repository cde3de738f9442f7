package solver

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

func amd(arch string, waveSize, units int) machine {
	return machineOf(kernel.Target{
		Vendor: kernel.AMD, Arch: arch, WaveSize: waveSize, ComputeUnits: units, SharedBytes: 64 << 10,
	})
}

func TestResidentsShareAWholeComputeUnit(t *testing.T) {
	for _, c := range []struct {
		machine
		byShared, byRegisters int
	}{
		{amd("gfx906", 64, 60), 1, 2}, {amd("gfx942", 64, 304), 1, 4}, {amd("gfx950", 64, 256), 4, 4},
		{amd("gfx1030", 32, 40), 3, 4}, {amd("gfx1100", 32, 48), 3, 6}, {amd("gfx1103", 32, 6), 3, 4},
	} {
		if got := c.residents(256, 32, 40<<10); got != c.byShared {
			t.Errorf("%s holds %d blocks of 40 KiB, want %d", c.Arch, got, c.byShared)
		}
		if got := c.residents(256, 128, 0); got != c.byRegisters {
			t.Errorf("%s holds %d blocks of 256×128 registers, want %d", c.Arch, got, c.byRegisters)
		}
	}
}

func TestAnIntegratedGPUHasItsHostsBandwidth(t *testing.T) {
	integrated, card := amd("gfx1151", 32, 20), amd("gfx1100", 32, 20)
	if rate := 1 / integrated.moving(1); rate > 256e9 || 1/card.moving(1) < 256e9 {
		t.Errorf("gfx1151 moves %g bytes a second, and a card of its size %g", rate, 1/card.moving(1))
	}
}

func TestRadeonsAreSlowInFloat64(t *testing.T) {
	slowdown := func(m machine) float64 {
		return m.unit(conv.Float32, conv.Exact).speed / m.unit(conv.Float64, conv.Exact).speed
	}
	instinct, radeon := slowdown(amd("gfx906", 64, 60)), slowdown(amd("gfx1103", 32, 6))
	if instinct != 2 || radeon != 32 {
		t.Errorf("float64 is %g times slower on gfx906 and %g on gfx1103, want 2 and 32", instinct, radeon)
	}
}
