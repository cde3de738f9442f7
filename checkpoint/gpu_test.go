package checkpoint_test

import (
	"errors"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/findconv/findconv/checkpoint"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"gorgonia.org/tensor"
)

// The GPU is the HIP test double, which is lost for its whole process.
func TestWeightsOnAGPU(t *testing.T) {
	if !testenv.InChild() {
		t.Parallel()
		testenv.Rerun(t, testenv.Self(t), append(gputest.NewDouble(t, gputest.Options{}).Env(),
			"FINDCONV_DEVICE=auto", "FINDCONV_FIND_MODE=fast", "FINDCONV_ONLY_SOLVER=gpu-naive;cpu-naive")...)
		return
	}
	path, m := newPath(t), newTrainee(t, 1, adamW())
	m.train(0, 2)
	if _, isDense := m.weights[0].Value().(*tensor.Dense); isDense {
		t.Fatal("the weights are on the host")
	}
	succeed(t, checkpoint.Save(path, m.weights, m.withEverything...))
	m.train(2, 4)
	want := m.state()
	m.train(4, 5)
	for _, resumed := range []*model{m, newTrainee(t, 2, adamW())} {
		succeed(t, checkpoint.Load(path, resumed.weights, resumed.withEverything...))
		resumed.train(2, 4)
		wantEqual(t, "the resumed run", resumed.state(), want)
	}

	m.train(4, 5)
	good := must(os.ReadFile(path))
	gputest.Inherited(t).Inject(gputest.Fault{Site: gputest.LostDevice})
	for _, err := range []error{m.machine.RunAll(), checkpoint.Save(path, m.weights, m.withEverything...)} {
		if !errors.Is(err, machine.ErrDeviceLost) {
			t.Errorf("with the GPU lost, the error is %v", err)
		}
	}
	wantEqual(t, "the file", must(os.ReadFile(path)), good)
	succeed(t, checkpoint.Load(path, m.weights, m.withEverything...))
	m.train(2, 4) // on the CPU, which rounds otherwise
	isClose := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }
	if got := m.state(); !slices.EqualFunc(slices.Concat(got...), slices.Concat(want...), isClose) {
		t.Errorf("after the loss, the state is\n%v, want\n%v", got, want)
	}
}
