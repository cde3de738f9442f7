package kernel

import (
	"slices"
	"strings"
)

// Hardware is what the makers publish of an architecture, and their runtimes do not tell. Its compute unit is
// what the runtime counts. On RDNA that is a work-group processor, which is two of a data sheet's compute units.
type Hardware struct {
	Lanes       int // float32 multiply-adds a cycle in a compute unit
	DoubleCost  int // how many of those take as long as one in float64
	Registers   int // 32-bit, in a compute unit
	SharedBytes int // in a compute unit, for all its blocks

	// HostBandwidth is about how many bytes a second a GPU inside a processor gets from the memory that they
	// share. It is 0 for a GPU with memory of its own.
	HostBandwidth float64
}

// hostBandwidths has two thirds or so of the usual memory's peak: 128 bits wide, or for gfx1151, 256.
var hostBandwidths = map[string]float64{
	"gfx902": 30e9, "gfx909": 30e9, "gfx90c": 35e9,
	"gfx1033": 60e9, "gfx1035": 55e9, "gfx1036": 55e9, "gfx1037": 30e9,
	"gfx1103": 60e9, "gfx1150": 80e9, "gfx1151": 180e9, "gfx1152": 80e9, "gfx1153": 60e9,
}

// Hardware takes an architecture that it does not know for a usual one of its maker and wave size.
func (t Target) Hardware() Hardware {
	is := func(archs ...string) bool { return slices.Contains(archs, t.Arch) }
	h := Hardware{Lanes: 128, DoubleCost: 2, Registers: 64 << 10, SharedBytes: t.SharedBytes}
	h.HostBandwidth = hostBandwidths[t.Arch]
	switch {
	case is("sm_70", "sm_80", "gfx906", "gfx908"):
		h.Lanes = 64
	case is("sm_75"):
		h.Lanes, h.DoubleCost = 64, 32
	case is("sm_86", "sm_87", "sm_89", "sm_120", "sm_121"):
		h.DoubleCost = 64
	case is("gfx803", "gfx900", "gfx902", "gfx909", "gfx90c"):
		h.Lanes, h.DoubleCost = 64, 16
	case is("gfx90a", "gfx942"):
		h.Lanes, h.Registers = 64, 128<<10
	case is("gfx950"):
		h.Lanes, h.Registers, h.SharedBytes = 64, 128<<10, 160<<10
	case t.Vendor == AMD && t.WaveSize == 32:
		h.DoubleCost, h.Registers, h.SharedBytes = 32, 128<<10, 128<<10
		if strings.HasPrefix(t.Arch, "gfx10") {
			h.DoubleCost = 16
		}
		if is("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201") {
			h.Registers = 192 << 10
		}
		// HSA_OVERRIDE_GFX_VERSION often gives an integrated GPU the architecture of a card.
		if t.SharesMemory && !h.Integrated() {
			h.HostBandwidth = hostBandwidths["gfx1103"]
		}
	}
	return h
}

// Integrated reports whether the GPU is part of a processor, and shares its memory.
func (h Hardware) Integrated() bool { return h.HostBandwidth > 0 }
