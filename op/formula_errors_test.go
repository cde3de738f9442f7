package op_test

import (
	"math"
	"testing"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestFormulasRefuseBadArguments(t *testing.T) {
	g := gorgonia.NewGraph()
	x, three, four := variable(g, "x", 1, 2, 4, 3), variable(g, "three", 2, 3), variable(g, "four", 3, 4)
	w, classes := variable(g, "w", 4, 5, 3), seededClasses(x, tensor.Int)
	single := gorgonia.NewVector(g, tensor.Float32, gorgonia.WithShape(4), gorgonia.WithName("single"))
	truths := gorgonia.NewMatrix(g, tensor.Bool, gorgonia.WithShape(2, 3), gorgonia.WithName("truths"))
	refused := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"op.GELU: the input is nil":             refused(op.GELU(nil)),
		"op.HardSwish: the input is int":        refused(op.HardSwish(classes)),
		"range is 2 to 1":                       refused(op.Clip(x, 2, 1)),
		"range is NaN to 1":                     refused(op.Clip(x, math.NaN(), 1)),
		"slope [3] does not fit input [2 4 3]":  refused(op.PReLU(x, three)),
		"4 channels into 3 groups":              refused(op.GroupNorm(x, nil, nil, 3)),
		"4 channels into 0 groups":              refused(op.GroupNorm(x, nil, nil, 0)),
		"bias [3] does not fit input [2 4 3]":   refused(op.GroupNorm(x, four, three, 2)),
		"the scale is float32: want float64":    refused(op.GroupNorm(x, single, nil, 2)),
		"for LayerNorm alone":                   refused(op.InstanceNorm(x, nil, nil, op.WithChannelAxis())),
		"input [5 3] has no plane":              refused(op.InstanceNorm(w, nil, nil)),
		"epsilon is -1":                         refused(op.LayerNorm(x, nil, nil, op.WithNormEpsilon(-1))),
		"option 1 of 1 is nil":                  refused(op.LayerNorm(x, nil, nil, nil)),
		"want at least the 4 to normalise":      refused(op.LayerNorm(x, nil, nil, op.WithLastAxes(4))),
		"scale [4] does not fit input [2 4 3]":  refused(op.LayerNorm(x, four, nil)),
		"input [3] has 1 axes":                  refused(op.LayerNorm(three, nil, nil, op.WithChannelAxis())),
		"weight [5 3] does not fit input [4]":   refused(op.Linear(four, w, nil)),
		"bias [4] does not fit weight [5 3]":    refused(op.Linear(x, w, four)),
		"the logits are [3]":                    refused(op.CrossEntropy(three, classes)),
		"classes [3] do not fit logits [2 4 3]": refused(op.CrossEntropy(x, three)),
		"the classes are bool":                  refused(op.CrossEntropy(x, truths)),
		"class weights [3] do not fit":          refused(op.CrossEntropy(x, classes, op.WithClassWeights(three))),
		"smoothing is 2":                        refused(op.CrossEntropy(x, classes, op.WithLabelSmoothing(2))),
		"for BinaryCrossEntropy alone":          refused(op.CrossEntropy(x, classes, op.WithPositiveWeight(four))),
		"WithIgnoreIndex is for CrossEntropy":   refused(op.BinaryCrossEntropy(x, x, op.WithIgnoreIndex(0))),
		"targets [3] do not fit logits [2 4 3]": refused(op.BinaryCrossEntropy(x, three)),
		"positive weight [4] does not fit":      refused(op.BinaryCrossEntropy(x, x, op.WithPositiveWeight(four))),
		`does not vary smoothly with "w"`:       refused(op.Gradients(must(op.GELU(x)), x, w)),
		"the node in wrt is nil":                refused(op.Gradients(x, nil)),
	} {
		mentions(t, err, want)
	}
}

func TestAClassOutOfRangeFailsTheRun(t *testing.T) {
	for want, classes := range map[string]any{
		"is 3": ints{0, 3}, "is -1": []int8{0, -1}, "is 1.5": []float32{0, 1.5}, "is NaN": []float64{0, math.NaN()},
		"is 18446744073709551516": []uint64{0, math.MaxUint64 - 99},
	} {
		g := gorgonia.NewGraph()
		labels := graphtest.Variable(g, "classes", tensor.New(tensor.WithBacking(classes)))
		must(op.CrossEntropy(variable(g, "x", 1, 2, 3), labels))
		ours, err := machine.New(g)
		ok(t, err)
		for _, vm := range []gorgonia.VM{ours, gorgonia.NewTapeMachine(g)} {
			mentions(t, vm.RunAll(), "element 1 of the classes "+want+": want a whole number from 0 to 2")
			ok(t, vm.Close())
		}
	}
}

func TestClassesAreReadAnewAndByTheirStrides(t *testing.T) {
	g := gorgonia.NewGraph()
	classes := gorgonia.NewMatrix(g, tensor.Int, gorgonia.WithShape(2, 3), gorgonia.WithName("classes"))
	loss := must(op.CrossEntropy(variable(g, "x", 1, 2, 6, 3), classes))
	vm, err := machine.New(g)
	ok(t, err)
	defer vm.Close()
	mentions(t, vm.RunAll(), "no value")
	lossOf := func(value *tensor.Dense) float64 {
		ok(t, gorgonia.Let(classes, value))
		ok(t, vm.RunAll())
		return loss.Value().Data().(float64)
	}
	matrix := func(rows, columns int, elements ...int) *tensor.Dense {
		return tensor.New(tensor.WithShape(rows, columns), tensor.WithBacking(elements))
	}
	transposed := matrix(3, 2, 0, 1, 2, 3, 4, 5)
	ok(t, transposed.T())
	got, want := lossOf(transposed), lossOf(matrix(2, 3, 0, 2, 4, 1, 3, 5))
	other := lossOf(matrix(2, 3, 0, 1, 2, 3, 4, 5))
	if got != want || got == other {
		t.Errorf("the loss is %v, want %v, and not the %v of the elements in the order of memory", got, want, other)
	}
}
