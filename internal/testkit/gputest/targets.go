package gputest

// AMDTargets lists the targets that the kernels are compiled for in tests.
var AMDTargets = []string{
	"gfx906", "gfx908", "gfx90a", "gfx942", "gfx950",
	"gfx1030", "gfx1036", "gfx1100", "gfx1103", "gfx1150", "gfx1151", "gfx1200", "gfx1201",
}
