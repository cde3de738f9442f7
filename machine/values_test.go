package machine_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestWhichNodesHaveValues(t *testing.T) {
	n, want := newTrainee(t), newTrainee(t, op.WithDevice("cpu"))
	want.run(want.tape())
	n.run(gorgonia.NewTapeMachine(n.g)) // which leaves a value in every node
	openAndRun(t, n.g)
	for _, inner := range []*gorgonia.Node{n.hidden, n.y, n.y.Deriv()} {
		if inner.Value() != nil {
			t.Errorf("%s has a value", inner.Name())
		}
	}
	wantEqual(t, "x", n.x.Value(), seeded(1, n.x.Shape()...))
	wantEqual(t, "the cost", n.cost.Value(), want.cost.Value())
	for i, w := range n.weights() {
		wantEqual(t, "the gradient of "+w.Name(), gradientOf(t, w), gradientOf(t, want.weights()[i]))
	}
}

func TestScalarsKeepTheirValues(t *testing.T) {
	g := gorgonia.NewGraph()
	x := gorgonia.NewScalar(g, gorgonia.Float64, gorgonia.WithName("x"), gorgonia.WithValue(3.0))
	inner := gorgonia.Must(gorgonia.Square(x))
	cost := gorgonia.Must(gorgonia.Mul(inner, x))
	differentiate(t, cost, x)
	m := openAndRun(t, g)
	first := cost.Value()
	succeed(t, gorgonia.Let(x, 2.0))
	succeed(t, m.RunAll())
	wantFloats(t, "the first cost", first, 27)
	wantFloats(t, "the cost", cost.Value(), 8)
	wantFloats(t, "the inner scalar", inner.Value(), 4)
	wantFloats(t, "the gradient", gradientOf(t, x), 12)
}

func TestLetReadAndSet(t *testing.T) {
	g := gorgonia.NewGraph()
	x, total := addVector(g, "x", 1, 2), addVector(g, "total", 0, 0)
	squares := gorgonia.Must(gorgonia.Square(x))
	var read gorgonia.Value
	gorgonia.Read(squares, &read)
	gorgonia.Set(total, gorgonia.Must(gorgonia.Add(total, squares)))
	m := openAndRun(t, g)
	first := read
	succeed(t, gorgonia.Let(x, vectorOf(3, 4)))
	succeed(t, m.RunAll())
	wantFloats(t, "the first read", first, 1, 4)
	wantFloats(t, "the second read", read, 9, 16)
	wantFloats(t, "the total", total.Value(), 10, 20)

	x.Value().Data().([]float64)[0] = 5
	succeed(t, m.RunAll())
	wantFloats(t, "the read after a write in place", read, 25, 16)
}

func TestInputsOfEveryLayout(t *testing.T) {
	matrix := func(rows, columns int, elements ...float64) *tensor.Dense {
		return tensor.New(tensor.WithShape(rows, columns), tensor.WithBacking(elements))
	}
	transposed := matrix(3, 2, 1, 4, 2, 5, 3, 6)
	succeed(t, transposed.T())
	sliced, err := matrix(2, 5, 0, 1, 2, 3, 0, 0, 4, 5, 6, 0).Slice(nil, gorgonia.S(1, 4))
	succeed(t, err)
	g := gorgonia.NewGraph()
	x := gorgonia.NewMatrix(g, gorgonia.Float64, gorgonia.WithShape(2, 3), gorgonia.WithName("x"))
	y := gorgonia.Must(gorgonia.Neg(x))
	m := open(t, g)
	for name, value := range map[string]tensor.Tensor{"transposed": transposed, "sliced": sliced} {
		succeed(t, gorgonia.Let(x, value))
		succeed(t, m.RunAll())
		wantFloats(t, name, y.Value(), -1, -2, -3, -4, -5, -6)
	}
}

func TestIntegersAndTruths(t *testing.T) {
	g := gorgonia.NewGraph()
	counts := graphtest.Variable(g, "counts", tensor.New(tensor.WithBacking([]int{2, 0})))
	x := addVector(g, "x", 1, 2, 3)
	doubled := gorgonia.Must(gorgonia.Add(counts, counts))
	squares := gorgonia.Must(gorgonia.Square(x))
	picked := gorgonia.Must(gorgonia.Neg(gorgonia.Must(gorgonia.ByIndices(squares, counts, 0))))
	greater := gorgonia.Must(gorgonia.Gt(x, addVector(g, "limits", 0, 5, 0), false))
	openAndRun(t, g)
	wantFloats(t, "the picked squares", picked.Value(), -9, -1)
	if got := fmt.Sprint(doubled.Value().Data(), greater.Value().Data()); got != "[4 0] [true false true]" {
		t.Errorf("got %s", got)
	}
}

func TestAnOutputCanBeTheNextInput(t *testing.T) {
	identity := func(x *tensor.Dense) (gorgonia.Value, error) { return x, nil }
	for _, kind := range []string{"plain", "transposed", "read by a user's op"} {
		g := gorgonia.NewGraph()
		x := graphtest.Variable(g, "x", tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{1, 1, 1, 0})))
		read := x
		if kind == "read by a user's op" {
			read = applyUserOp("identity", x, identity)
		}
		y := gorgonia.Must(gorgonia.Mul(read, read))
		m := openAndRun(t, g)
		for range 2 {
			next := y.Value().(*tensor.Dense)
			if kind == "transposed" { // which changes no number of a symmetric matrix
				next = next.ShallowClone()
				succeed(t, next.T())
			}
			succeed(t, gorgonia.Let(x, next))
			succeed(t, m.RunAll())
		}
		wantFloats(t, kind+" x", x.Value(), 5, 3, 3, 2)
		wantFloats(t, kind+" y", y.Value(), 34, 21, 21, 13)
	}
}

func TestAnOutputThatTheUserReshapesIsWholeAgain(t *testing.T) {
	g := gorgonia.NewGraph()
	y := gorgonia.Must(gorgonia.Neg(addVector(g, "x", 1, 2, 3, 4)))
	m := openAndRun(t, g)
	succeed(t, y.Value().(*tensor.Dense).Reshape(2, 2))
	succeed(t, m.RunAll())
	if !slices.Equal(y.Value().Shape(), []int{4}) {
		t.Errorf("its shape is %v", y.Value().Shape())
	}
}

func TestSubgraphs(t *testing.T) {
	n := newTrainee(t)
	n.train(open(t, n.g), newAdam(t), 2)
	openAndRun(t, n.g.SubgraphRoots(n.y), machine.WithEval())
	wantEqual(t, "y", n.y.Value(), n.predict(n.x.Value()))
}

func TestAGraphWithNothingToCompute(t *testing.T) {
	g := gorgonia.NewGraph()
	openAndRun(t, g)
	gorgonia.NewVector(g, gorgonia.Float64, gorgonia.WithShape(2), gorgonia.WithName("unbound"))
	if steps := openAndRun(t, g).Profile(); len(steps) != 0 {
		t.Errorf("it ran\n%v", steps)
	}
}

func TestUserOpsMayOverwriteOrReturnTheirInput(t *testing.T) {
	double := func(x *tensor.Dense) (gorgonia.Value, error) { return x.MulScalar(2.0, true, tensor.UseUnsafe()) }
	g := gorgonia.NewGraph()
	x := addVector(g, "x", 1, 2)
	squares := gorgonia.Must(gorgonia.Square(x))
	twice := applyUserOp("twice", x, double)
	again, ofSquares := applyUserOp("again", twice, double), applyUserOp("of squares", squares, double)
	terms := gorgonia.Nodes{squares, twice, again, ofSquares}
	sum := gorgonia.Must(gorgonia.ReduceAdd(terms))
	succeed(t, openAndRun(t, g).RunAll())
	wantFloats(t, "the sum", sum.Value(), 9, 24)
	wantFloats(t, "x", x.Value(), 1, 2)
}

func firstTwo(x *tensor.Dense) (gorgonia.Value, error) { return vectorOf(x.Float64s()[:2]...), nil }

func TestAUserOpMayGiveAnotherShapeThanItDeclares(t *testing.T) {
	g := gorgonia.NewGraph()
	y := gorgonia.Must(gorgonia.Neg(applyUserOp("first two", addVector(g, "x", 1, 2, 3), firstTwo)))
	succeed(t, openAndRun(t, g).RunAll())
	wantFloats(t, "y", y.Value(), -1, -2)
}

// modalOp negates its input in training.
type modalOp struct {
	userOp
	training bool
}

func (o *modalOp) SetTraining(training bool) error {
	o.training = training
	return nil
}

func TestAUserOpWithAMode(t *testing.T) {
	o := &modalOp{training: true}
	o.do = func(x *tensor.Dense) (gorgonia.Value, error) {
		if o.training {
			return x.MulScalar(-1.0, true)
		}
		return x, nil
	}
	g := gorgonia.NewGraph()
	y := gorgonia.Must(gorgonia.ApplyOp(o, addVector(g, "x", 1, 2)))
	plain := open(t, g)
	openAndRun(t, g, machine.WithEval())
	wantFloats(t, "y with WithEval", y.Value(), 1, 2)
	succeed(t, plain.RunAll())
	wantFloats(t, "y in training", y.Value(), -1, -2)
	succeed(t, op.SetTraining(g, false))
	succeed(t, plain.RunAll())
	wantFloats(t, "y in evaluation", y.Value(), 1, 2)
}

func chosenPasses(g *gorgonia.ExprGraph) (passes []string) {
	for _, c := range op.Choices(g) {
		passes = append(passes, c.Node.Name()+" "+c.Pass)
	}
	return passes
}

func TestChoicesAreThoseOfTheLastRun(t *testing.T) {
	n := newTrainee(t)
	m := open(t, n.g, machine.WithFrozen(n.weights()...))
	for _, training := range []bool{true, false, true} {
		succeed(t, op.SetTraining(n.g, training))
		n.run(m)
		if got, want := chosenPasses(n.g), []string{"conv forward", "conv backward-weights"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
