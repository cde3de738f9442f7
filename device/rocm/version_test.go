//go:build linux && cgo

package rocm

import (
	"strings"
	"testing"
)

func TestVersionsAreFlattened(t *testing.T) {
	if v := runtimeVersion(60342134); v != 6_003_042_134 || v.String() != "6.3.42134" {
		t.Errorf("60342134 is read as %d, %v", v, v)
	}
}

func TestTargetIDsAndOptionsByVersion(t *testing.T) {
	const common, returnsFloat = " -O3 -std=c++17", " -DFINDCONV_BUFFER_ATOMIC_RETURNS_FLOAT=1"
	for _, c := range []struct {
		version        version
		archName, want string
	}{
		{flatten(3, 8, 20402), "Vega 20", "--gpu-architecture=gfx906" + common},
		{flatten(3, 8, 20403), "Vega 20", "--gpu-architecture=gfx906" + common + " -mno-xnack"},
		{flatten(3, 10, 0), "gfx906+sram-ecc", "--gpu-architecture=gfx906" + common + " -mno-xnack"},
		{flatten(4, 0, 0), "gfx908:sramecc+:xnack-", "--gpu-architecture=gfx908" + common + " -mno-xnack"},
		{flatten(4, 1, 21071), "gfx908:sramecc+:xnack-", "--gpu-architecture=gfx908:sramecc+:xnack-" + common},
		{flatten(4, 1, 21072), "gfx908:xnack-", "--gpu-architecture=gfx908:xnack-" + common + returnsFloat},
		{flatten(5, 2, 0), "gfx1030", "--gpu-architecture=gfx1030" + common + " -munsafe-fp-atomics" + returnsFloat},
		{
			flatten(7, 1, 0), "gfx942:xnack+",
			"--offload-arch=gfx942:xnack+" + common + " -munsafe-fp-atomics" + returnsFloat,
		},
	} {
		if got := strings.Join(c.version.compilerOptions(c.version.targetID(c.archName)), " "); got != c.want {
			t.Errorf("%q under HIP %v gets\n%s, want\n%s", c.archName, c.version, got, c.want)
		}
	}
}

func TestWaveSizes(t *testing.T) {
	sizes := map[string]int{"gfx803": 64, "gfx90a:xnack-": 64, "gfx950": 64, "gfx1010:xnack-": 32, "gfx1201": 32}
	for id, want := range sizes {
		if target, err := parseTarget(id); err != nil || target.WaveSize != want {
			t.Errorf("%s has waves of %d (%v), want %d", id, target.WaveSize, err, want)
		}
	}
}
