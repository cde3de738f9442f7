package cpu

import (
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
)

func TestAnOutputDependsOnItsWindowAlone(t *testing.T) { eachSolverPasses(t, conformance.RunWindows) }

// A small hole costs Winograd only the slabs around it, with any number of threads.
func TestWinogradRepairsASmallHole(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	l := conv.Layer{X: ints{3, 128, 48, 47}, W: ints{128, 64, 3, 3}, Pad: ints{1, 1}, Groups: 2}
	for _, pass := range []conv.Pass{conv.Forward, conv.BackwardData} {
		p, err := l.Problem(pass)
		if err != nil {
			t.Fatal(err)
		}
		p.Bias = true
		workspace, run := prepared(t, solverNamed("cpu-winograd"), p)
		data := conv.SeededTensors[float32](p)
		clean := execute(t, p, data, workspace, run)

		// The hole is in the second group of the second example.
		const row, column, firstPlane, pixels = 19, 23, 128 + 64, 48 * 47
		lo, hi := conv.Axes{firstPlane, row - 1, column - 1}, conv.Axes{firstPlane + 64, row + 2, column + 2}
		for at := range grid.Points(lo, hi) {
			(*data.Of(pass.Operands()[0]))[grid.IndexOf(at, conv.Axes{0, 48, 47})] = 0
		}
		var results [2][]float32
		for i, threads := range []int{1, 5} {
			runtime.GOMAXPROCS(threads)
			results[i] = execute(t, p, data, workspace, run)
		}
		got := results[0]
		if !bytes.Equal(driver.Bytes(got), driver.Bytes(results[1])) {
			t.Errorf("%v differs between 1 thread and 5", pass)
		}
		if !slices.Equal(got[:firstPlane*pixels], clean[:firstPlane*pixels]) {
			t.Errorf("%v summed other groups and examples directly too", pass)
		}
		for channel := range 64 {
			if v := got[(firstPlane+channel)*pixels+row*47+column]; v != data.Bias[64+channel] {
				t.Fatalf("%v gives %v for a window of zeros, want the bias, %v", pass, v, data.Bias[64+channel])
			}
		}
		checkSample(t, "cpu-winograd", p, data, got, 2000)
	}
}

func TestAMaskedFilterHidesLaterInput(t *testing.T) {
	l := conv.Layer{X: ints{1, 16, 12, 12}, W: ints{16, 16, 3, 3}, Pad: ints{1, 1}}
	eachPlan(t, l, func(name string, p conv.Problem, workspace int, run runner) {
		if p.Pass != conv.Forward {
			return
		}
		data := conv.SeededTensors[float32](p)
		for filter := range slices.Chunk(data.W, 9) {
			clear(filter[5:]) // the taps after the centre
		}
		before := execute(t, p, data, workspace, run)
		const cut = 5*12 + 5
		for plane := range slices.Chunk(data.X, 144) {
			slices.Reverse(plane[cut:])
		}
		for i, v := range execute(t, p, data, workspace, run) {
			if i%144 < cut && v != before[i] {
				t.Fatalf("%s: element %d went from %v to %v", name, i, before[i], v)
			}
		}
	})
}

func solverNamed(name string) driver.Solver {
	list := Open().Solvers()
	return list[slices.IndexFunc(list, func(s driver.Solver) bool { return s.Info().Name == name })]
}
