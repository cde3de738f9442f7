package gpu_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/window"
)

func TestAWrongPoolingKernelIsRefused(t *testing.T) {
	t.Parallel()
	one := conv.Axes{1, 1, 1}
	for _, kind := range []window.Kind{window.MaxPool, window.MaxPoolGradient} {
		p := window.Problem{Kind: kind, N: 1, C: 1, In: one, Window: one, Stride: one, Out: one}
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
