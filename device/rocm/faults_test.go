//go:build linux && cgo

package rocm_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

// These tests run a layer through a graph, in a process whose only GPUs are the double's.

var layer = conv.Layer{X: []int{2, 3, 6, 5}, W: []int{4, 3, 3, 2}}

// inChild runs the calling test again on the double, checks that nothing leaked, and
// returns how many warnings it logged.
func inChild(t *testing.T, d *gputest.Double) (warnings int, output string) {
	t.Helper()
	output = testenv.Rerun(t, "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$", d.Env()...)
	// An idle stream keeps four events and its pinned memory.
	if c := d.Counts(); c.LiveBlocks != 0 || c.Events != 4*c.Streams || c.PinnedBytes != c.Streams<<24 {
		t.Errorf("it left %+v", c)
	}
	return strings.Count(output, " WARN "), output
}

// dropEverything waits for the graphs of a test to be collected, and gives back the memory
// that a process would give back after a few idle seconds. The parent sees what is left.
func dropEverything(t *testing.T) {
	d := gputest.Inherited(t)
	for tries := 0; d.Counts().LiveBlocks > 0 && tries < 500; tries++ {
		runtime.GC()
		time.Sleep(5 * time.Millisecond)
		for index := range 2 {
			if device, err := gpu.BackendNamed("rocm").Open(index); err == nil {
				device.(*gpu.Device).Trim()
			}
		}
	}
}

// newModel asks for determinism: by the clock the naive solver would win on the double,
// and auto would keep so small a layer on the CPU.
func newModel(t *testing.T, device string) *graphtest.Model {
	t.Helper()
	m, err := graphtest.New(layer, op.WithDevice(device), op.WithDeterminism())
	if err == nil {
		err = m.Backpropagate()
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// step returns an error if a run fails, and fails the test if it gives wrong numbers.
func step(t *testing.T, m *graphtest.Model) error {
	t.Helper()
	err := m.Run()
	if err == nil {
		if wrong := m.Verify(m.Results()...); wrong != nil {
			t.Error(wrong)
		}
	}
	return err
}

func wantEveryPassOn(t *testing.T, m *graphtest.Model, where string) {
	t.Helper()
	choices := op.Choices(m.Graph)
	for _, c := range choices {
		if !strings.HasPrefix(c.Device+" "+c.Solver, where) || len(choices) != len(conv.Passes) {
			t.Fatalf("want every pass on %s:\n%s", where, op.Table(choices))
		}
	}
}

var failures = []struct {
	name string
	gputest.Options
	fault    *gputest.Fault
	bias     bool   // whose gradient needs a kernel that is no solver's
	late     bool   // whether it comes after a good step
	lands    string // where the passes end up under auto
	silently bool
	remedy   string // in a named device's error, if it has to give one
}{
	{name: "nothing", lands: "rocm:0", silently: true},
	{
		name: "no device", Options: gputest.Options{Targets: []string{}}, lands: "cpu", silently: true,
		remedy: "no such device",
	},
	{
		name: "no hiprtc", Options: gputest.Options{Version: [3]int{7, 0, 0}, NoHIPRTC: true}, lands: "cpu",
		remedy: "install the hiprtc",
	},
	{name: "old runtime", Options: gputest.Options{Version: [3]int{3, 1, 0}}, lands: "cpu", remedy: "install ROCm"},
	{
		name: "unknown target", Options: gputest.Options{Targets: []string{"gfx1399"}}, lands: "cpu",
		remedy: "HSA_OVERRIDE_GFX_VERSION",
	},
	{
		name: "no kernel compiles", fault: &gputest.Fault{Site: gputest.CompileError}, lands: "cpu",
		remedy: "injected compile error",
	},
	{
		name: "only naive compiles", fault: &gputest.Fault{Site: gputest.CompileError, Spare: "naive"},
		lands: "rocm:0 gpu-naive",
	},
	{
		name: "the compiler crashes", fault: &gputest.Fault{Site: gputest.CompilerCrash, Spare: "naive"},
		lands: "rocm:0 gpu-naive",
	},
	{name: "no kernel loads", fault: &gputest.Fault{Site: gputest.FailedLoad}, lands: "cpu", remedy: "findconv check"},
	{
		name: "no kernel launches", fault: &gputest.Fault{Site: gputest.FailedLaunch}, lands: "cpu",
		remedy: "findconv check",
	},
	{
		name: "only naive launches", fault: &gputest.Fault{Site: gputest.FailedLaunch, Spare: "naive"},
		lands: "rocm:0 gpu-naive",
	},
	{
		name: "launches fail later", fault: &gputest.Fault{Site: gputest.FailedLaunch}, late: true, lands: "cpu",
		remedy: "findconv check",
	},
	{
		name: "copies fail later", fault: &gputest.Fault{Site: gputest.FailedCopy}, late: true, lands: "cpu",
		remedy: "findconv check",
	},
	{name: "no memory", fault: &gputest.Fault{Site: gputest.OutOfMemory}, lands: "cpu", remedy: "out of device memory"},
	{
		name: "lost in the search", fault: &gputest.Fault{Site: gputest.LostDevice}, lands: "cpu",
		remedy: "restart the program",
	},
	{
		name: "lost later", fault: &gputest.Fault{Site: gputest.LostDevice}, late: true, lands: "cpu",
		remedy: "restart the program",
	},
	{
		name: "every kernel is wrong", fault: &gputest.Fault{Site: gputest.WrongNumbers}, lands: "cpu",
		remedy: "findconv check",
	},
	{
		name: "the bias gradient is wrong", fault: &gputest.Fault{Site: gputest.WrongNumbers, Kernel: "expr"},
		bias: true, lands: "cpu", remedy: "is off by",
	},
	{
		name: "only naive is right", fault: &gputest.Fault{Site: gputest.WrongNumbers, Spare: "naive"},
		lands: "rocm:0 gpu-naive",
	},
}

func TestFailuresThroughAGraph(t *testing.T) {
	for _, device := range []string{"auto", "rocm"} {
		for _, c := range failures {
			t.Run(device+"/"+c.name, func(t *testing.T) {
				mustFail := device != "auto" && c.remedy != ""
				if !testenv.InChild() {
					t.Parallel()
					warnings, output := inChild(t, gputest.NewDouble(t, c.Options))
					if warnings > 1 || !mustFail && (warnings == 0) != c.silently {
						t.Errorf("there were %d warnings:\n%s", warnings, output)
					}
					return
				}
				t.Cleanup(func() { dropEverything(t) })
				layer.Bias = c.bias
				m, err := failingSteps(t, device, c.late, c.fault)
				switch {
				case mustFail && !strings.Contains(fmt.Sprint(err), c.remedy):
					t.Errorf("the error is %v, want one with %q", err, c.remedy)
				case !mustFail && err != nil:
					t.Error(err)
				case !mustFail:
					wantEveryPassOn(t, m, c.lands)
				}
			})
		}
	}
}

func failingSteps(t *testing.T, device string, late bool, fault *gputest.Fault) (*graphtest.Model, error) {
	if _, err := graphtest.New(layer, op.WithDevice(device)); err != nil {
		return nil, err
	}
	m := newModel(t, device)
	if late {
		if err := step(t, m); err != nil {
			t.Fatal(err)
		}
		wantEveryPassOn(t, m, "rocm:0")
	}
	if fault != nil {
		gputest.Inherited(t).Inject(*fault)
	}
	if err := step(t, m); err != nil {
		return nil, err
	}
	return m, step(t, m)
}

// An allocation fails either once, which emptying the pool may cure, or from then on.
func TestOutOfMemoryAtEachAllocation(t *testing.T) {
	if testenv.InChild() {
		t.Cleanup(func() { dropEverything(t) })
		layer.Bias = true
		m := newModel(t, "auto")
		for range 2 {
			if err := step(t, m); err != nil {
				t.Error(err)
			}
		}
		return
	}
	t.Parallel()
	for _, times := range []int{1, 0} {
		for after, struck := 0, true; struck; after++ {
			d := gputest.NewDouble(t, gputest.Options{})
			d.Inject(gputest.Fault{Site: gputest.OutOfMemory, After: after, Times: times})
			if warnings, output := inChild(t, d); warnings > 1 {
				t.Errorf("after %d allocations there were %d warnings:\n%s", after, warnings, output)
			}
			struck = d.Counts().Faults > 0
			if !struck && after < 2 {
				t.Errorf("there were only %d allocations", after)
			}
		}
	}
}

// chain returns a run of two layers, between which a tensor is kept on the device.
func chain(t *testing.T, device string) (*gorgonia.ExprGraph, func() ([]float64, error)) {
	g, l := gorgonia.NewGraph(), conv.Layer{X: []int{2, 3, 6, 5}, W: []int{3, 3, 3, 2}}
	y := graphtest.Variable(g, "x", graphtest.Seeded(l.Type, 1, l.X...))
	w := graphtest.Variable(g, "w", graphtest.Seeded(l.Type, 2, l.W...))
	for range 2 {
		y = gorgonia.Must(graphtest.Apply(l, y, w, nil, op.WithDevice(device), op.WithDeterminism()))
	}
	return g, func() ([]float64, error) {
		machine := gorgonia.NewTapeMachine(g)
		defer machine.Close()
		if err := machine.RunAll(); err != nil {
			return nil, err
		}
		return graphtest.Floats(y.Value()), nil
	}
}

func TestLosingDataCostsOneRun(t *testing.T) {
	if !testenv.InChild() {
		t.Parallel()
		if warnings, output := inChild(t, gputest.NewDouble(t, gputest.Options{})); warnings != 1 {
			t.Errorf("there were %d warnings:\n%s", warnings, output)
		}
		return
	}
	t.Cleanup(func() { dropEverything(t) })
	_, onCPU := chain(t, "cpu")
	want, _ := onCPU()
	g, run := chain(t, "auto")
	wantRight := func(device string) {
		t.Helper()
		got, err := run()
		if err != nil || conv.RelativeError(got, want) > 1e-5 || op.Choices(g)[1].Device != device {
			t.Fatalf("got %v and %v from\n%s\nwant %v from %s", got, err, op.Table(op.Choices(g)), want, device)
		}
	}
	d := gputest.Inherited(t)
	wantRight("rocm:0")
	before := d.Counts().Launches
	wantRight("rocm:0")
	d.Inject(gputest.Fault{Site: gputest.LostDevice, After: int(d.Counts().Launches-before) - 1})
	if _, err := run(); !strings.Contains(fmt.Sprint(err), "device lost") {
		t.Errorf("losing the first layer's output gave %v", err)
	}
	wantRight("cpu")
}

// The double refuses any call that is made with the wrong GPU current on its thread.
func TestTwoGPUsFromManyGoroutines(t *testing.T) {
	if !testenv.InChild() {
		t.Parallel()
		d := gputest.NewDouble(t, gputest.Options{Targets: []string{gputest.Wave64, gputest.Wave32}})
		if warnings, output := inChild(t, d); warnings > 0 {
			t.Error(output)
		}
		return
	}
	t.Cleanup(func() { dropEverything(t) })
	var running sync.WaitGroup
	for i := range 24 {
		device := fmt.Sprint("rocm:", i%2)
		m := newModel(t, device)
		running.Go(func() {
			for range 10 {
				if err := step(t, m); err != nil {
					t.Error(err)
				}
			}
		})
		defer wantEveryPassOn(t, m, device)
	}
	running.Wait()
}
