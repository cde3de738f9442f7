package op_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

// onDouble returns the HIP test double, in a process whose only GPU it is. In the
// test's own process it runs that other one to its end, and returns nil.
func onDouble(t *testing.T, env ...string) *gputest.Double {
	if testenv.InChild() {
		return gputest.Inherited(t)
	}
	t.Parallel()
	testenv.Rerun(t, "^"+t.Name()+"$", slices.Concat(gputest.NewDouble(t, gputest.Options{}).Env(), env)...)
	return nil
}

// plainGPU spares the double from compiling solvers that internal/gpu has tested.
var plainGPU = []string{"FINDCONV_DEVICE=rocm", "FINDCONV_FIND_MODE=fast", "FINDCONV_ONLY_SOLVER=gpu-naive;cpu-naive"}

func TestGraphsOnTheDouble(t *testing.T) {
	t.Parallel()
	double := gputest.NewDouble(t, gputest.Options{})
	tests := []string{
		"EveryMachine", "LayersOnEveryMachine", "TrainingMatchesGorgonia", "ClonesRunAtOnce", "GradientsOfGradients",
		"AnOutputCanBeTheNextInput", "InputsThatGorgoniaOverwritesThroughAView", "EveryLayoutOfEveryInput",
		"UnreadGradientsAreNotComputed", "BatchNorm.*", "Dropout.*",
		"Resident.*", "RandomGraphs.*", "MaxPoolOfPadding.*", "MulOfOneElement", "SiLU.*",
	}
	testenv.Rerun(t, "^Test("+strings.Join(tests, "|")+")$", append(double.Env(), plainGPU...)...)
	if double.Counts().Launches == 0 {
		t.Error("nothing ran on the GPU")
	}
}

func TestEdgeCasesOnTheDouble(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles many kernels")
	}
	t.Parallel()
	env := append(gputest.NewDouble(t, gputest.Options{}).Env(), "FINDCONV_DEVICE=rocm", "FINDCONV_FIND_MODE=fast")
	testenv.Rerun(t, "^TestEdgeCasesMatchPyTorch$/./float32", env...)
}

// settle waits for dropped graphs to give back the GPU's memory.
func settle(double *gputest.Double) gputest.Counts {
	for range 200 {
		runtime.GC()
		time.Sleep(5 * time.Millisecond)
		double.Device(0).Trim()
		if double.Counts().LiveBytes == 0 {
			break
		}
	}
	return double.Counts()
}

func TestDroppedGraphsLeaveNothingOnTheGPU(t *testing.T) {
	if double := onDouble(t, plainGPU...); double != nil {
		checkChurn(t)
		if counts := settle(double); counts.LiveBytes != 0 || counts.Launches < int64(churnedGraphs()) {
			t.Errorf("got %+v", counts)
		}
	}
}

func TestAFullGPUCollectsDroppedGraphs(t *testing.T) {
	if !testenv.InChild() {
		env := gputest.NewDouble(t, gputest.Options{Memory: 2 << 20}).Env()
		testenv.Rerun(t, "^"+t.Name()+"$", slices.Concat(env, plainGPU, []string{"GOGC=off"})...)
		return
	}
	for range 12 { // each takes a quarter of it
		ok(t, newModel(t, conv.Layer{X: ints{1, 1, 1 << 16}, W: ints{1, 1, 1}}).Run())
	}
}

func devicesOf(g *gorgonia.ExprGraph) string {
	var names []string
	for _, c := range op.Choices(g) {
		names = append(names, c.Device)
	}
	return fmt.Sprint(names)
}

// slowCPU makes a layer of a few million operations worth a GPU.
var slowCPU = []string{"FINDCONV_CPU_ISA=go", "GOMAXPROCS=1", "FINDCONV_FIND_MODE=fast"}

func TestAutoCountsTheCopies(t *testing.T) {
	if onDouble(t, slowCPU...) == nil {
		return
	}
	for want, between := range map[string]func(*gorgonia.Node) (*gorgonia.Node, error){
		"[rocm:0 cpu]":    gorgonia.Rectify, // the small layer would pay for two copies
		"[rocm:0 rocm:0]": op.Rectify,       // and here its input is already there
	} {
		g := gorgonia.NewGraph()
		x, v := variable(g, "x", 1, 1, 32, 20, 20), variable(g, "v", 2, 32, 32, 3, 3)
		large := must(op.Conv2D(x, v, nil, nil, nil, nil))
		small := must(between(must(op.GlobalAveragePool2D(large))))
		must(op.Conv2D(small, variable(g, "w", 3, 2, 32, 1, 1), nil, nil, nil, nil))
		run(t, g)
		if devicesOf(g) != want {
			t.Errorf("ran on %s, want %s", devicesOf(g), want)
		}
	}

	double := gputest.Inherited(t)
	before := double.Counts().Launches
	m := newModel(t, conv.Layer{X: ints{4, 8, 64, 64}, W: ints{8, 8, 1, 1}}, op.WithDevice("cpu"))
	must(op.Conv2D(must(op.Rectify(m.Y)), m.Inputs[1], nil, nil, nil, nil, op.WithDevice("cpu")))
	ok(t, m.Run())
	if double.Counts().Launches != before {
		t.Error("a ReLU between two layers on the CPU went to the GPU")
	}

	for want, option := range map[string]op.Option{"[cpu]": op.WithDevice("auto"), "[rocm:0]": op.WithDevice("rocm")} {
		m := newModel(t, conv.Layer{X: ints{1, 1, 4}, W: ints{1, 1, 1}}, option)
		ok(t, m.Run())
		if devicesOf(m.Graph) != want {
			t.Errorf("a tiny layer ran on %s, want %s", devicesOf(m.Graph), want)
		}
	}
}

func TestALayerRunsWhereItsInputIs(t *testing.T) {
	double := onDouble(t, slices.Concat(plainGPU, []string{"FINDCONV_DEVICE=cpu"})...)
	if double == nil {
		return
	}
	m := newModel(t, conv.Layer{X: ints{2, 2, 6, 6}, W: ints{3, 2, 3, 3}}, op.WithDevice("rocm"))
	pooled := must(op.GlobalAveragePool2D(must(op.Rectify(m.Y))))
	ok(t, m.Run())
	before := double.Counts()
	ok(t, m.Run())
	if got := double.Counts().DownloadBytes - before.DownloadBytes; got != int64(pooled.Value().MemSize()) {
		t.Errorf("it downloaded %d bytes, want the pooled result alone", got)
	}
}

// Whichever launch the GPU fails at, a run is right or an error, and the next is right.
func TestAGPUThatFailsInMidStep(t *testing.T) {
	if !testenv.InChild() {
		t.Parallel()
		for _, site := range []gputest.Site{gputest.LostDevice, gputest.FailedLaunch, gputest.FailedCopy} {
			for _, after := range shortOrLong([]int{0, 6}, []int{0, 1, 3, 6, 9}) {
				fault := fmt.Sprint("FAULT=", site, " ", after)
				env := slices.Concat(gputest.NewDouble(t, gputest.Options{}).Env(), slowCPU, []string{fault})
				if output := testenv.Rerun(t, "^"+t.Name()+"$", env...); strings.Count(output, " WARN ") != 1 {
					t.Errorf("want one warning:\n%s", output)
				}
			}
		}
		return
	}
	var fault gputest.Fault
	_, err := fmt.Sscan(os.Getenv("FAULT"), &fault.Site, &fault.After)
	ok(t, err)
	gradient := func(opts ...op.Option) *gorgonia.Node {
		g := gorgonia.NewGraph()
		x := variable(g, "x", 1, 1, 16, 12, 12)
		v, w := variable(g, "v", 2, 16, 16, 3, 3), variable(g, "w", 3, 16, 16, 3, 3)
		layer := func(x, w *gorgonia.Node) *gorgonia.Node {
			return must(op.Conv2D(x, w, nil, ints{1, 1}, nil, nil, append(opts, op.WithReLU())...))
		}
		y := layer(x, v)
		return backpropagate(t, gorgonia.Nodes{x, v, w}, must(gorgonia.Add(layer(layer(y, w), w), y)))[0]
	}
	want, got := gradient(op.WithDevice("cpu")), gradient()
	run(t, want.Graph())
	run(t, got.Graph())
	if strings.Contains(devicesOf(got.Graph()), "cpu") {
		t.Fatalf("it began on %s", devicesOf(got.Graph()))
	}

	gputest.Inherited(t).Inject(fault)
	if err := gorgonia.NewTapeMachine(got.Graph()).RunAll(); err == nil {
		near(t, "dx", graphtest.Floats(got.Value()), graphtest.Floats(want.Value()), 1e-12)
	} else if fault.Site == gputest.FailedLaunch { // which loses nothing
		t.Error(err)
	} else {
		mentions(t, err, "held on rocm:0 is lost")
	}
	run(t, got.Graph())
	near(t, "the next dx", graphtest.Floats(got.Value()), graphtest.Floats(want.Value()), 1e-12)
}
