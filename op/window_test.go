package op_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// windowLayer is a convolution whose input is changed from run to run. Its solvers are
// chosen by estimate, so that those of the 3×3 layers below are Winograd's on any CPU.
type windowLayer[T float32 | float64] struct {
	t     *testing.T
	graph *gorgonia.ExprGraph
	rng   *rand.Rand
}

func newWindowLayer[T float32 | float64](t *testing.T) windowLayer[T] {
	return windowLayer[T]{t, gorgonia.NewGraph(), rand.New(rand.NewPCG(1, 2))}
}

// input returns a node of random values in [-1, 1), and those values.
func (l windowLayer[T]) input(name string, shape ...int) (*gorgonia.Node, []T) {
	values := make([]T, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] = T(2*l.rng.Float32() - 1)
	}
	dense := tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
	return gorgonia.NodeFromAny(l.graph, dense, gorgonia.WithName(name)), values
}

func (l windowLayer[T]) must(n *gorgonia.Node, err error) *gorgonia.Node {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
	return n
}

// conv3x3 keeps the image's size.
func (l windowLayer[T]) conv3x3(x, w *gorgonia.Node, opts ...op.Option) *gorgonia.Node {
	l.t.Helper()
	return l.must(op.Conv2D(x, w, nil, []int{1, 1}, nil, nil, append(opts, op.WithDeterminism())...))
}

// runner returns a function that runs the graph, and gives a copy of each node's value.
func (l windowLayer[T]) runner(nodes ...*gorgonia.Node) func() [][]T {
	values := make([]gorgonia.Value, len(nodes))
	for i, n := range nodes {
		gorgonia.Read(n, &values[i])
	}
	machine := gorgonia.NewTapeMachine(l.graph)
	l.t.Cleanup(func() { machine.Close() })
	return func() (results [][]T) {
		l.t.Helper()
		machine.Reset()
		if err := machine.RunAll(); err != nil {
			l.t.Fatal(err)
		}
		for _, v := range values {
			results = append(results, slices.Clone(v.Data().([]T)))
		}
		return results
	}
}

// fillFirstColumns sets columns 0 to 9 of images that are 28 wide.
func fillFirstColumns[T any](images []T, value T) {
	for row := range slices.Chunk(images, 28) {
		for i := range 10 {
			row[i] = value
		}
	}
}

func TestAWindowOfZerosGivesZero(t *testing.T) {
	t.Run("float32", testAWindowOfZeros[float32])
	t.Run("float64", testAWindowOfZeros[float64])
}

// Behind a ReLU, the sign of a zero's rounding error would decide whether its gradient passes.
func testAWindowOfZeros[T float32 | float64](t *testing.T) {
	run := func(opts ...op.Option) [][]T {
		l := newWindowLayer[T](t)
		x, xs := l.input("x", 4, 32, 28, 28)
		w, _ := l.input("w", 32, 32, 3, 3)
		b, bs := l.input("b", 32)
		fillFirstColumns(xs, 0)
		clear(bs)
		y := l.conv3x3(x, w, append(opts, op.WithBias(b), op.WithReLU())...)
		grads, err := gorgonia.Grad(l.must(gorgonia.Sum(y)), x, b)
		if err != nil {
			t.Fatal(err)
		}
		return l.runner(y, grads[0], grads[1])()
	}
	got, want := run(), run(op.WithDirectSums())
	for i, v := range got[0] {
		if i%28 <= 8 && v != 0 {
			t.Fatalf("column %d is %v, want 0", i%28, v)
		}
	}
	for i, name := range []string{"y", "dx", "the bias's gradient"} {
		var difference, norm float64
		for j, v := range want[i] {
			difference, norm = math.Hypot(difference, float64(got[i][j]-v)), math.Hypot(norm, float64(v))
		}
		// A few ordinary sums are so near zero that their signs may differ.
		if !(difference < 0.01*norm) {
			t.Errorf("%s is %.2g off that of direct sums", name, difference/norm)
		}
	}
}

func TestMissingDataKeepsToItsWindows(t *testing.T) {
	l := newWindowLayer[float32](t)
	x, xs := l.input("x", 4, 32, 28, 28)
	w, _ := l.input("w", 32, 32, 3, 3)
	run := l.runner(l.conv3x3(x, w))
	want := run()[0]
	for _, missing := range []float64{-3.4e30, math.Inf(1), math.NaN()} {
		fillFirstColumns(xs, float32(missing))
		for i, v := range run()[0] {
			if i%28 >= 11 && !(math.Abs(float64(v-want[i])) < 1e-3) {
				t.Fatalf("beside %v, column %d is %v, want %v", missing, i%28, v, want[i])
			}
		}
	}
}

func TestOnePixelReachesOnlyItsNeighbours(t *testing.T) {
	const row, column = 20, 31
	l := newWindowLayer[float32](t)
	x, xs := l.input("x", 1, 64, 56, 56)
	w, ws := l.input("w", 64, 64, 3, 3)
	clear(xs)
	xs[(5*56+row)*56+column] = 1
	copy(ws, slices.Repeat([]float32{0.1}, len(ws)))
	for i, v := range l.runner(l.conv3x3(x, w))()[0] {
		down, across, want := i/56%56-row, i%56-column, 0.0
		if max(down, -down, across, -across) <= 1 {
			want = 0.1
		}
		if math.Abs(float64(v)-want) > 1e-4*want {
			t.Fatalf("%d down and %d across from the pixel is %v, want %v", down, across, v, want)
		}
	}
}

func TestACausalLayerIgnoresLaterInput(t *testing.T) {
	for _, dilation := range []int{1, 64} {
		l := newWindowLayer[float32](t)
		x, xs := l.input("x", 1, 64, 1024)
		w, _ := l.input("w", 64, 64, 3)
		pad := []int{2 * dilation}
		run := l.runner(l.must(op.Conv1D(x, w, nil, pad, nil, []int{dilation}, op.WithPadEnd(0), op.WithDeterminism())))
		for _, last := range []int{700, 513, 512} {
			before := run()[0]
			for steps := range slices.Chunk(xs, 1024) {
				slices.Reverse(steps[last+1:])
			}
			for i, v := range run()[0] {
				if i%1024 <= last && math.Float32bits(v) != math.Float32bits(before[i]) {
					t.Fatalf("with dilation %d, step %d changes with the input after step %d", dilation, i%1024, last)
				}
			}
		}
	}
}

func TestDirectSumsRuleOutWinograd(t *testing.T) {
	for _, direct := range []bool{false, true} {
		l := newWindowLayer[float32](t)
		x, _ := l.input("x", 2, 64, 24, 24)
		w, _ := l.input("w", 64, 64, 3, 3)
		opts := []op.Option{op.WithDevice("cpu"), op.WithFindMode(findmode.Fast)}
		if direct {
			opts = append(opts, op.WithDirectSums())
		}
		grads, err := gorgonia.Grad(l.must(gorgonia.Sum(l.conv3x3(x, w, opts...))), x, w)
		if err != nil {
			t.Fatal(err)
		}
		l.runner(grads...)()
		if table := op.Table(op.Choices(l.graph)); strings.Contains(table, "winograd") == direct {
			t.Errorf("with direct sums %v, the choices are\n%s", direct, table)
		}
	}
}
