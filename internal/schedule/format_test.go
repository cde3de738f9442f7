package schedule_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/findconv/findconv/internal/schedule"
	"github.com/findconv/findconv/internal/testkit/randomgraph"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
	"gorgonia.org/tensor"
)

// gpu is as much of one as the scheduler sees.
type gpu struct{ driver.Device }

func (gpu) Info() driver.DeviceInfo  { return driver.DeviceInfo{Name: "gpu", HasTF32: true} }
func (gpu) Solvers() []driver.Solver { return []driver.Solver{choosySolver{}} }

// choosySolver refuses one pass of some layers, so that the passes of a layer may differ in layout.
type choosySolver struct{ driver.Solver }

func (choosySolver) Info() driver.SolverInfo     { return driver.SolverInfo{Name: "choosy"} }
func (choosySolver) Applies(p conv.Problem) bool { return p.K != 3 || int(p.Pass) != p.C%4 }

// compileForGPU returns the program for a GPU, having checked it against a portable one.
func (b *builder) compileForGPU(outputs ...*ir.Value) (*engine.Program, error) {
	var inputs [][]float64
	for _, v := range b.inputs {
		inputs = append(inputs, conv.SeededSlice[float64](v.Index+1, v.Size()))
	}
	var p *engine.Program
	var results [3][][]float64
	for i, device := range []driver.Device{nil, gpu{}, gpu{}} {
		var err error
		if p, err = schedule.Compile(outputs, schedule.Options{ForGPU: true, GPU: device}); err != nil {
			return nil, err
		}
		if results[i], err = interpret(p, inputs, i == 2); err != nil {
			return p, err
		}
	}
	for o, want := range results[0] {
		exact, rounded := results[1][o], results[2][o]
		mayBeRounded := dependsOn[engine.Convolution](outputs[o])
		tolerance := 1e-8 * (1 + max(slices.Max(want), -slices.Min(want)))
		for i := range want {
			switch {
			case !(math.Abs(exact[i]-want[i]) <= tolerance):
				return p, errors.Errorf("element %d of output %d is %v, want %v", i, o, exact[i], want[i])
			case b.precision == conv.BF16 && math.IsNaN(rounded[i]), !mayBeRounded && rounded[i] != exact[i]:
				return p, errors.Errorf("element %d of output %d is rounded from %v to %v", i, o, exact[i], rounded[i])
			}
		}
	}
	return p, nil
}

func dependsOn[W engine.Work](values ...*ir.Value) bool {
	return slices.ContainsFunc(ir.Needed(values...), func(v *ir.Value) bool {
		_, is := v.Work.(W)
		return is
	})
}

func (b *builder) checkOnGPU(outputs ...*ir.Value) {
	b.t.Helper()
	if p, err := b.compileForGPU(outputs...); err != nil || !p.NeedsGPU {
		b.t.Fatalf("%v, or no layer is channels-last:\n%v", err, p)
	}
}

// Half of a 16-bit tensor has as many bytes in float32 as the whole.
func TestAWiderResultDoesNotOverwriteItsSource(t *testing.T) {
	b := &builder{t: t, precision: conv.BF16}
	half := b.dense(b.input(2, 8, 4, 4), 8, 3).Slice(0, 0, 1, 1).Map(expr.Tanh)
	b.checkOnGPU(nn.Resize(half, nn.Resizing{Sizes: []int{3, 3}, Linear: true}))
}

func TestAFilterGradientMayBeTheOnlyStepIn16Bits(t *testing.T) {
	b := &builder{t: t, precision: conv.BF16}
	x := b.input(2, 8, 4, 4)
	c := b.dense(x, 8, 3).Work.(engine.Convolution)
	c.Problem = c.Problem.As(conv.BackwardWeights)
	b.checkOnGPU(ir.Convolve(c, x, b.input(2, 8, 4, 4)))
}

// A model's own cast is the same arithmetic as the copy that a product gets, but may need another format.
func TestACastIsNotTakenForACopy(t *testing.T) {
	b := &builder{t: t, precision: conv.BF16}
	x := b.dense(b.input(1, 8, 4, 4), 8, 3)
	y := b.dense(x.Transpose(0, 2, 3, 1).Map(expr.RoundBF16).Transpose(0, 3, 1, 2), 8, 3)
	b.checkOnGPU(y, nn.Resize(x, nn.Resizing{Sizes: []int{3, 3}, Linear: true}))
}

// checkSeedsOnGPU compiles a graph for each seed, and wants one in every few to have a channels-last layer.
// A nil builder skips the seed.
func checkSeedsOnGPU(t *testing.T, oneIn int, draw func(seed int) (*builder, []*ir.Value)) {
	t.Helper()
	graphs, last := 25, 0
	if testenv.Long() {
		graphs = 2000
	}
	for seed := range graphs {
		b, outputs := draw(seed)
		if b == nil {
			continue
		}
		p, err := b.compileForGPU(outputs...)
		if err != nil {
			t.Fatalf("seed %d: %v:\n%v", seed, err, p)
		}
		if p.NeedsGPU {
			last++
		}
	}
	if last < graphs/oneIn {
		t.Errorf("only %d of %d graphs have a channels-last layer", last, graphs)
	}
}

// Gorgonia's own ops, and its gradients of them, give other graphs than package nn does.
func TestGorgoniasGraphsAreTheSameOnAGPU(t *testing.T) {
	ops := slices.Concat(randomgraph.Everything(), slices.Repeat([]randomgraph.Op{randomgraph.Gorgonia["Conv2d"]}, 30))
	checkSeedsOnGPU(t, 4, func(seed int) (*builder, []*ir.Value) {
		g := randomgraph.New(uint64(seed), tensor.Float32, 10, ops)
		lowered, err := lower.Lower(lower.Sort(g.Roots()), &lower.Config{Precision: conv.BF16})
		if err != nil {
			t.Fatal(err)
		}
		b, outputs := &builder{t: t}, []*ir.Value{lowered.Dense(g.Cost.Node)}
		for _, in := range lowered.Inputs {
			b.inputs = append(b.inputs, in.Value)
		}
		for _, in := range g.Inputs {
			outputs = append(outputs, lowered.Dense(in.Deriv()))
		}
		if dependsOn[*engine.Host](outputs...) { // which the interpreter cannot run
			return nil, nil
		}
		return b, outputs
	})
}

func TestRandomNetworksAreTheSameOnAGPU(t *testing.T) {
	checkSeedsOnGPU(t, 2, func(seed int) (*builder, []*ir.Value) {
		n, outputs := randomTraining(t, seed)
		return n.builder, outputs
	})
}

// randomTraining returns some values of a network at a reduced precision, and mostly their gradients too.
func randomTraining(t *testing.T, seed int) (n network, outputs []*ir.Value) {
	n = network{&builder{t: t}, rand.New(rand.NewPCG(uint64(seed), 2)), nil}
	n.precision = []conv.Precision{conv.BF16, conv.BF16, conv.FP16, conv.TF32}[n.IntN(4)]
	shape := []int{n.between(1, 2), n.channels()}
	for range n.between(1, 3) {
		shape = append(shape, 1<<n.IntN(3)+n.IntN(2)*n.IntN(2)) // powers of two give aligned slices
	}
	n.values = append(n.values, n.input(shape...))
	for i := range n.between(3, 12) {
		n.trains = n.IntN(4) > 0
		step := []func(*ir.Value) *ir.Value{n.step, n.otherStep}[n.IntN(2)]
		if i == 0 {
			step = n.convolution
		}
		if v := step(n.recent()); v.Size() <= 1<<11 {
			n.values = append(n.values, v)
		}
	}
	outputs = []*ir.Value{n.values[len(n.values)-1], n.convolution(n.recent()), n.values[n.IntN(len(n.values))]}
	outputs = outputs[:n.between(1, 3)]
	for order := n.IntN(5); order > 0; order -= 3 {
		cost := n.Constant(0, conv.Float32, []int{1})
		for _, v := range outputs[:min(len(outputs), 3)] {
			cost = cost.Add(v.Map(expr.Tanh).Reshape(v.Size()).Reduce(expr.Mean, 0))
		}
		gradients := n.gradients(cost)
		outputs = slices.Concat(gradients, outputs[:n.IntN(len(outputs)+1)], []*ir.Value{cost})
	}
	return n, n.vary(outputs)
}

// otherStep adds what the CPU's layouts do not treat apart.
func (n *network) otherStep(x *ir.Value) *ir.Value {
	rank, channels := len(x.Shape), x.Shape[1]
	axis, spatial := n.IntN(rank), []int{2, 3, 4}[:rank-2]
	switch n.IntN(14) {
	case 0:
		return nn.Normalize(x, nil, nil, 0.1, append([]int{0}[:n.IntN(2)], spatial...)...)
	case 1:
		return nn.GroupNorm(x, n.weight(channels), n.weight(channels), 1+(1-channels%2)*n.IntN(2), 0.1)
	case 2:
		return nn.LayerNorm(x, nil, nil, axis, n.between(axis+1, rank), 0.1)
	case 3:
		return nn.Softmax(x, axis)
	case 4:
		return x.Sub(x.Reduce(expr.Greatest, axis))
	case 5:
		return n.Random(0, x.Type, x.Shape).Less(x.Filled(0.7)).Mul(x)
	case 6:
		return nn.AdaptiveAverages(x, n.sides(x, 1, 4))
	case 7:
		half := (x.Shape[axis] + 1) / 2
		return x.Slice(axis, n.IntN(2)*(x.Shape[axis]-half), half, 1)
	case 8:
		return x.Map(expr.Sin) // which vary moves to the host
	case 9:
		shape := slices.Clone(x.Shape)
		n.Shuffle(rank, func(i, j int) { shape[i], shape[j] = shape[j], shape[i] })
		return x.Reshape(shape...)
	case 10:
		return ir.Apply(expr.Max, x, n.like(x))
	case 11:
		other := n.like(x)
		return ir.Concat(n.IntN(2), other, n.arithmetic(x), other)
	case 12:
		bias := append([]int{1, channels}, slices.Repeat([]int{1}, rank-2)...)
		y := n.layer(x, conv.Layer{W: append([]int{channels, 1}, bias[2:]...), Groups: channels})
		return y.Add(n.weight(bias...)).Rectify(0.1)
	}
	return n.maxPool(x)
}

// gradients returns those of a number by the inputs that are not frozen.
func (n *network) gradients(cost *ir.Value) (gradients []*ir.Value) {
	var shapes [][]int
	var inputs []nn.Term
	for _, v := range n.inputs {
		shapes, inputs = append(shapes, v.Shape), append(inputs, v)
	}
	layer := nn.NewLayer("cost", cost.Type, shapes, func(in ...*ir.Value) *ir.Value {
		return in[0].Graph().Rewrite([]*ir.Value{cost}, func(old *ir.Value, _ []*ir.Value) *ir.Value {
			if old.Kind == ir.Input {
				return in[old.Index]
			}
			return nil
		})[0]
	})
	inline := func(f *nn.Function, terms ...nn.Term) nn.Term {
		var values []*ir.Value
		for _, term := range terms {
			values = append(values, term.(*ir.Value))
		}
		return f.Body(true).Inline(&n.Graph, nil, values, nil).Result
	}
	terms, err := layer.Output.Gradients(inline, inputs, cost.Filled(1))
	if err != nil {
		n.t.Fatal(err)
	}
	for i, term := range terms {
		if term != nil && !n.inputs[i].Frozen {
			gradients = append(gradients, term.(*ir.Value))
		}
	}
	return gradients
}

// vary puts a host step before each sine, and gives some layers a device or a precision of their own.
func (n *network) vary(outputs []*ir.Value) []*ir.Value {
	g := new(ir.Graph)
	return g.Rewrite(outputs, func(old *ir.Value, inputs []*ir.Value) *ir.Value {
		if old.Applies(expr.Sin) {
			return g.Step(&engine.Host{Name: "copy"}, old.Type, old.Shape, inputs...).Map(expr.Sin)
		}
		c, isConvolution := old.Work.(engine.Convolution)
		if !isConvolution || n.IntN(8) > 0 {
			return nil
		}
		if c.Options = (&engine.Options{Device: cpu.Open()}); n.IntN(2) == 0 {
			c.Options = &engine.Options{OwnPrecision: true}
			c.Problem.Precision = conv.Precision(n.IntN(4))
		}
		return ir.Convolve(c, inputs...)
	})
}
