//go:build linux && cgo

package rocm

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// ldsBytes is the most that we give a block. Only gfx950 would allow more.
const ldsBytes = 64 << 10

// targetPattern leaves out generic targets, which comgr knows and hiprtc crashes on.
var targetPattern = regexp.MustCompile(`^(gfx[1-9][0-9]{1,2}[0-9a-f])(:sramecc[+-])?(:xnack[+-])?$`)

var archOfCodeName = map[string]string{
	"Ellesmere": "gfx803", "Baffin": "gfx803", "Fiji": "gfx803", "Polaris 10": "gfx803", "Polaris 11": "gfx803",
	"Vega 10": "gfx900", "Vega 20": "gfx906", "Arcturus": "gfx908",
}

// typicalComputeUnits is for compiling with no card to ask. HIP counts RDNA's in pairs.
var typicalComputeUnits = map[string]int{
	"gfx906": 60, "gfx908": 120, "gfx90a": 104, "gfx942": 304, "gfx950": 256,
	"gfx1030": 40, "gfx1036": 1, "gfx1100": 48, "gfx1103": 6, "gfx1150": 8, "gfx1151": 20, "gfx1200": 16, "gfx1201": 32,
}

// targetID turns a card's gcnArchName into what this version's compiler takes.
func (v version) targetID(archName string) string {
	if v.has(codeNames) {
		archName, _, _ = strings.Cut(archName, "+")
		archName = cmp.Or(archOfCodeName[archName], archName)
	}
	if !v.has(targetIDs) {
		return archOf(archName)
	}
	return archName
}

func archOf(targetID string) string {
	arch, _, _ := strings.Cut(targetID, ":")
	return arch
}

func parseTarget(id string) (kernel.Target, error) {
	if !targetPattern.MatchString(id) {
		return kernel.Target{},
			errors.Errorf("unsupported target %q: want a name such as gfx1100, or gfx90a:sramecc+:xnack-", id)
	}
	arch := archOf(id)
	t := kernel.Target{
		Vendor: kernel.AMD, Arch: arch, WaveSize: 64, ComputeUnits: cmp.Or(typicalComputeUnits[arch], 64),
		SharedBytes: ldsBytes,
	}
	if len(arch) == len("gfx1010") {
		t.WaveSize = 32
	}
	return t, nil
}

// compilerOptions returns hiprtc's options for a target ID from targetID.
func (v version) compilerOptions(id string) []string {
	options := []string{"--gpu-architecture=" + id, "-O3", "-std=c++17"}
	if v.has(offloadArch) {
		options[0] = "--offload-arch=" + id
	}
	// A target ID says it all. Without one, xnack has an option of its own.
	if v.has(explicitXnack) && !v.has(targetIDs) {
		options = append(options, "-mno-xnack")
	}
	// "Unsafe" is about memory shared with the host, which no kernel of ours touches.
	if v.has(hardwareFloatAtomics) {
		options = append(options, "-munsafe-fp-atomics")
	}
	// This is for a kernel that declares that builtin itself. atomicAdd needs no such care.
	if v.has(floatAtomicReturnsFloat) {
		options = append(options, "-DFINDCONV_BUFFER_ATOMIC_RETURNS_FLOAT=1")
	}
	return options
}
