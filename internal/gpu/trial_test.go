package gpu_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/resample"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/window"
)

func TestAWrongResamplingKernelIsRefused(t *testing.T) {
	t.Parallel()
	double := gputest.NewDouble(t, gputest.Options{})
	double.Inject(gputest.Fault{Site: gputest.WrongNumbers})
	p := resample.Problem{Outer: 1, Inner: 1, Table: resample.NewTable(1, [][]resample.Tap{{{Weight: 2}}})}
	_, err := double.Device(0).Windows().PrepareResampling(p)
	wantError(t, err, "checking the kernel for resampling")
}

func TestAWrongPoolingKernelIsRefused(t *testing.T) {
	t.Parallel()
	one := conv.Axes{1, 1, 1}
	for kind := range window.Kinds {
		p := window.Problem{Kind: kind, N: 1, C: 1, In: one, Window: one, Stride: one, Dilation: one, Out: one}
		double := gputest.NewDouble(t, gputest.Options{})
		double.Inject(gputest.Fault{Site: gputest.WrongNumbers})
		_, err := double.Device(0).Windows().Prepare(p)
		wantError(t, err, "checking the kernel")

		double.Heal()
		if _, err := double.Device(0).Windows().Prepare(p); err != nil {
			t.Errorf("with the fault gone: %v", err)
		}
	}
}
