package gpu_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu/gputest"
	"github.com/findconv/findconv/internal/gpu/solver"
)

func TestEveryKernelCompiles(t *testing.T) {
	for _, target := range []string{"gfx90a", "gfx1100", "sm_90"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			loader := gputest.Offline(t, target)
			for _, s := range solver.All(loader) {
				for _, p := range conformance.Problems(conv.Float32, conv.Exact) {
					if !s.Applies(p) {
						continue
					}
					if _, err := s.Prepare(p, s.Params(p)[0]); err != nil {
						t.Fatal(err)
					}
				}
			}
			if len(loader.Objects()) == 0 {
				t.Error("nothing was compiled")
			}
		})
	}
}
