package op_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// The layers, inputs and costs of this file are those of internal/testkit/cases/formulas.py, which wrote the results.

type formulaResults struct {
	Seeded, Penalized map[string]seededFormula
	Extreme           map[string]struct {
		Shape    []int
		X, Y, DX string
	}
}

type seededFormula struct {
	Inputs [][]int
	Want   []cases.Digest
}

func readFormulaResults(t *testing.T) (results formulaResults) {
	text, err := os.ReadFile("testdata/formulas.json")
	ok(t, err)
	ok(t, json.Unmarshal(text, &results))
	return results
}

// tensorOf returns a tensor of any type of number.
func tensorOf(dtype tensor.Dtype, shape []int, element func(i int) float64) *tensor.Dense {
	dense := tensor.New(tensor.Of(dtype), tensor.WithShape(shape...))
	for i := range dense.Size() {
		dense.Set(i, reflect.ValueOf(element(i)).Convert(dtype.Type).Interface())
	}
	return dense
}

// beside adds an input to the graph of x, with its type.
func beside(x *gorgonia.Node, name string, shape []int, element func(i int) float64) *gorgonia.Node {
	return graphtest.Variable(x.Graph(), name, tensorOf(x.Dtype(), shape, element))
}

func (f seededFormula) inputs(t conv.Type, spread float64) (inputs gorgonia.Nodes) {
	g := gorgonia.NewGraph()
	for seed, shape := range f.Inputs {
		value := tensorOf(bridge.Dtype(t), shape, func(i int) float64 { return spread * conv.Seeded(10+seed, i) })
		inputs = append(inputs, graphtest.Variable(g, fmt.Sprint("input", seed), value))
	}
	return inputs
}

// seededClasses gives the last position a class, if there is one.
func seededClasses(logits *gorgonia.Node, dtype tensor.Dtype, last ...float64) *gorgonia.Node {
	shape := slices.Delete(logits.Shape().Clone(), 1, 2)
	return graphtest.Variable(logits.Graph(), "classes", tensorOf(dtype, shape, func(i int) float64 {
		if len(last) > 0 && i == shape.TotalSize()-1 {
			return last[0]
		}
		return math.Floor((conv.Seeded(5, i) + 1) / 2 * float64(logits.Shape()[1]))
	}))
}

func countingWeights(logits *gorgonia.Node, unitAxes ...int) *gorgonia.Node {
	return beside(logits, "weights", append(ints{logits.Shape()[1]}, unitAxes...), func(i int) float64 {
		return float64(i + 1)
	})
}

func ofOneInput(f func(*gorgonia.Node) (*gorgonia.Node, error)) layerFunc {
	return func(in gorgonia.Nodes) (*gorgonia.Node, error) { return f(in[0]) }
}

func batchNormWithStats(in gorgonia.Nodes) (*gorgonia.Node, error) {
	y, _, _, norm, err := op.BatchNorm(in[0], in[1], in[2], 0, 1e-5)
	if err != nil {
		return nil, err
	}
	all := func(v float64) *tensor.Dense {
		return tensorOf(y.Dtype(), in[1].Shape(), func(int) float64 { return v })
	}
	return y, norm.SetStats(all(0.5), all(2))
}

type (
	node  = *gorgonia.Node
	nodes = gorgonia.Nodes
)

var formulas = map[string]layerFunc{
	"GELU": ofOneInput(op.GELU), "GELUTanh": ofOneInput(op.GELUTanh),
	"HardSwish": ofOneInput(op.HardSwish), "HardSigmoid": ofOneInput(op.HardSigmoid),
	"BatchNorm": batchNormWithStats, "BatchNorm evaluating": batchNormWithStats,

	"Clip":         func(in nodes) (node, error) { return op.Clip(in[0], -1, 2) },
	"PReLU":        func(in nodes) (node, error) { return op.PReLU(in[0], in[1]) },
	"PReLU shared": func(in nodes) (node, error) { return op.PReLU(in[0], in[1]) },
	"GroupNorm":    func(in nodes) (node, error) { return op.GroupNorm(in[0], in[1], in[2], 2) },
	"GroupNorm bare": func(in nodes) (node, error) {
		return op.GroupNorm(in[0], nil, nil, 2, op.WithNormEpsilon(0.5))
	},
	"InstanceNorm":        func(in nodes) (node, error) { return op.InstanceNorm(in[0], in[1], in[2]) },
	"InstanceNorm scaled": func(in nodes) (node, error) { return op.InstanceNorm(in[0], in[1], nil) },
	"LayerNorm":           func(in nodes) (node, error) { return op.LayerNorm(in[0], in[1], in[2]) },
	"LayerNorm biased":    func(in nodes) (node, error) { return op.LayerNorm(in[0], nil, in[1]) },
	"LayerNorm bare":      func(in nodes) (node, error) { return op.LayerNorm(in[0], nil, nil, op.WithLastAxes(2)) },
	"LayerNorm channels": func(in nodes) (node, error) {
		return op.LayerNorm(in[0], in[1], in[2], op.WithChannelAxis())
	},
	"Linear":        func(in nodes) (node, error) { return op.Linear(in[0], in[1], in[2]) },
	"Linear vector": func(in nodes) (node, error) { return op.Linear(in[0], in[1], nil) },
	"CrossEntropy": func(in nodes) (node, error) {
		return op.CrossEntropy(in[0], seededClasses(in[0], tensor.Int, -100))
	},
	"CrossEntropy weighted": func(in nodes) (node, error) {
		return op.CrossEntropy(in[0], seededClasses(in[0], tensor.Int32),
			op.WithClassWeights(countingWeights(in[0])), op.WithIgnoreIndex(1))
	},
	"CrossEntropy smoothed": func(in nodes) (node, error) {
		computed := must(op.Rectify(seededClasses(in[0], tensor.Float32)))
		return op.CrossEntropy(in[0], computed, op.WithLabelSmoothing(0.1))
	},
	"CrossEntropy everything": func(in nodes) (node, error) {
		return op.CrossEntropy(in[0], seededClasses(in[0], tensor.Uint8, 255),
			op.WithClassWeights(countingWeights(in[0])), op.WithIgnoreIndex(255), op.WithLabelSmoothing(0.25))
	},
	"BinaryCrossEntropy": func(in nodes) (node, error) {
		return op.BinaryCrossEntropy(in[0], must(op.HardSigmoid(in[1])))
	},
	"BinaryCrossEntropy weighted": func(in nodes) (node, error) {
		weights := op.WithPositiveWeight(countingWeights(in[0], 1, 1))
		return op.BinaryCrossEntropy(in[0], must(op.HardSigmoid(in[1])), weights)
	},
}

// onBothMachines runs a test for each type, with a function that runs a graph and returns the values of some nodes.
func onBothMachines(t *testing.T, name string, test func(*testing.T, conv.Type, func(nodes) []gorgonia.Value)) {
	for _, elementType := range types {
		for _, kind := range []string{"TapeMachine", "machine"} {
			t.Run(fmt.Sprint(name, "/", elementType, "/", kind), func(t *testing.T) {
				test(t, elementType, func(wanted nodes) []gorgonia.Value {
					values, g := make([]gorgonia.Value, len(wanted)), wanted[0].Graph()
					for i, n := range wanted {
						gorgonia.Read(n, &values[i])
					}
					var vm gorgonia.VM
					evaluating := strings.HasSuffix(name, "evaluating")
					switch {
					case kind == "machine":
						ok(t, op.SetTraining(g, !evaluating))
						m, err := machine.New(g)
						ok(t, err)
						vm = m
					case evaluating:
						vm = gorgonia.NewTapeMachine(g, gorgonia.EvalMode())
					default:
						vm = gorgonia.NewTapeMachine(g)
					}
					t.Cleanup(func() { vm.Close() })
					ok(t, vm.RunAll())
					return values
				})
			})
		}
	}
}

func matchDigests(t *testing.T, elementType conv.Type, got []gorgonia.Value, want []cases.Digest) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("there are %d results, want %d", len(got), len(want))
	}
	tolerance := [...]float64{conv.Float32: 1e-4, conv.Float64: 1e-9}[elementType]
	for i, value := range got {
		if err := cases.Verify(want[i], value.Shape(), graphtest.Floats(value), tolerance); err != nil {
			t.Errorf("result %d: %v", i, err)
		}
	}
}

// innerProduct is a scalar. Unlike Gorgonia's ops, it overwrites neither operand.
func innerProduct(a, b node) node {
	if a.IsScalar() {
		return must(gorgonia.Mul(a, b))
	}
	row := ints{1, a.Shape().TotalSize()}
	return must(gorgonia.Sum(must(op.Linear(must(gorgonia.Reshape(a, row[1:])), must(gorgonia.Reshape(b, row)), nil))))
}

func formulaCost(y node) node {
	if y.IsScalar() {
		return innerProduct(must(op.SiLU(y)), gorgonia.NewConstant(tensorOf(y.Dtype(), ints{1}, seededBy(3)).Get(0)))
	}
	return innerProduct(must(op.SiLU(y)), beside(y, "probe", y.Shape(), seededBy(3)))
}

func seededBy(seed int) func(int) float64 { return func(i int) float64 { return conv.Seeded(seed, i) } }

func TestFormulasAndTwoOrdersOfGradientsMatchPyTorch(t *testing.T) {
	for name, c := range readFormulaResults(t).Seeded {
		onBothMachines(t, name, func(t *testing.T, elementType conv.Type, run func(nodes) []gorgonia.Value) {
			inputs := c.inputs(elementType, 4)
			y := must(formulas[name](inputs))
			cost := formulaCost(y)
			first, err := op.Gradients(cost, inputs...)
			ok(t, err)
			for _, n := range first {
				cost = must(gorgonia.Add(cost, innerProduct(n, n)))
			}
			matchDigests(t, elementType, run(slices.Concat(nodes{y}, first, grad(t, cost, inputs...))), c.Want)
		})
	}
}

func TestFormulasOnALispMachine(t *testing.T) {
	for name, c := range readFormulaResults(t).Seeded {
		if strings.HasPrefix(name, "BatchNorm") { // which has its own tests of this
			continue
		}
		t.Run(name, func(t *testing.T) {
			inputs := c.inputs(conv.Float64, 4)
			vm := gorgonia.NewLispMachine(formulaCost(must(formulas[name](inputs))).Graph())
			defer vm.Close()
			ok(t, vm.RunAll())
			var grads []gorgonia.Value
			for _, n := range inputs {
				grads = append(grads, gradOf(t, n))
			}
			matchDigests(t, conv.Float64, grads, c.Want[1:][:len(inputs)])
		})
	}
}

func TestAGradientPenaltyMatchesPyTorch(t *testing.T) {
	for name, c := range readFormulaResults(t).Penalized {
		onBothMachines(t, name, func(t *testing.T, elementType conv.Type, run func(nodes) []gorgonia.Value) {
			in := c.inputs(elementType, 1)
			number := func(v float64) node {
				return gorgonia.NewConstant(tensorOf(in[0].Dtype(), ints{1}, func(int) float64 { return v }).Get(0))
			}
			convolve := func(x, w node) node { return must(op.Conv2D(x, w, nil, ints{1, 1}, nil, nil)) }
			rows := func(x node) node { return must(gorgonia.Reshape(x, ints{2, x.Shape().TotalSize() / 2})) }
			y := must(op.LeakyRelu(must(batchNormWithStats(nodes{convolve(in[0], in[1]), in[2], in[3]})), 0.25))
			y = convolve(must(op.MaxPool2D(y, ints{2, 2}, nil, nil)), in[4])
			y = must(op.HardSwish(must(gorgonia.Mul(y, number(1.0/16)))))
			y = must(gorgonia.Tanh(must(op.Linear(rows(y), in[5], nil))))

			dx, err := op.Gradients(y, in[0])
			ok(t, err)
			norms := must(gorgonia.Sqrt(must(gorgonia.Sum(rows(must(gorgonia.Square(dx[0]))), 1))))
			penalty := must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(norms, number(1)))))))
			cost := must(gorgonia.Add(must(gorgonia.Mean(y)), penalty))
			matchDigests(t, elementType, run(append(nodes{cost}, grad(t, cost, in[1:]...)...)), c.Want)
		})
	}
}

func entropyOf(first, second int, opts ...op.LossOption) layerFunc {
	return func(in nodes) (node, error) {
		classes := gorgonia.NewConstant(tensor.New(tensor.WithBacking(ints{first, second})))
		return op.CrossEntropy(in[0], classes, opts...)
	}
}

func TestFormulasMatchPyTorchAtKinksAndExtremes(t *testing.T) {
	quarter := func(int) float64 { return 0.25 }
	layers := maps.Clone(formulas)
	maps.Copy(layers, map[string]layerFunc{
		"CrossEntropy huge": entropyOf(0, 1), "CrossEntropy masked": entropyOf(0, 1),
		"CrossEntropy impossible": entropyOf(0, 1), "CrossEntropy of one class": entropyOf(0, 0),
		"CrossEntropy masked and smoothed": entropyOf(0, 1, op.WithLabelSmoothing(0.5)),
		"CrossEntropy all ignored":         entropyOf(-100, -100, op.WithLabelSmoothing(0.5)),
		"PReLU": func(in nodes) (node, error) {
			return op.PReLU(in[0], beside(in[0], "slope", ints{1}, quarter))
		},
		"BinaryCrossEntropy": func(in nodes) (node, error) {
			return op.BinaryCrossEntropy(in[0], beside(in[0], "targets", in[0].Shape(), quarter))
		},
	})
	parse := func(text string) (numbers []float64) {
		for word := range strings.FieldsSeq(text) {
			number, err := strconv.ParseFloat(word, 64)
			ok(t, err)
			numbers = append(numbers, number)
		}
		return numbers
	}
	for name, c := range readFormulaResults(t).Extreme {
		onBothMachines(t, name, func(t *testing.T, elementType conv.Type, run func(nodes) []gorgonia.Value) {
			value := tensorOf(bridge.Dtype(elementType), c.Shape, func(i int) float64 { return parse(c.X)[i] })
			x := graphtest.Variable(gorgonia.NewGraph(), "x", value)
			y := must(layers[name](nodes{x}))
			dx, err := op.Gradients(y, x)
			ok(t, err)
			tolerance := [...]float64{conv.Float32: 2e-6, conv.Float64: 1e-14}[elementType]
			agree := func(got, want float64) bool {
				if math.IsNaN(want) || math.IsInf(want, 0) {
					return cmp.Compare(got, want) == 0
				}
				return math.Abs(got-want) <= tolerance*max(math.Abs(want), 1)
			}
			for i, value := range run(nodes{y, dx[0]}) {
				got, want := graphtest.Floats(value), parse([]string{c.Y, c.DX}[i])
				if !slices.EqualFunc(got, want, agree) {
					t.Errorf("at %s, derivative %d is %v, want %v", c.X, i, got, want)
				}
			}
		})
	}
}

// The double compiles each kernel with the host's compiler, so the short form has a single case.
func TestFormulasOnTheDouble(t *testing.T) {
	t.Parallel()
	double := gputest.NewDouble(t, gputest.Options{})
	pattern := shortOrLong("^TestFormulasMatchPyTorchAtKinksAndExtremes$/^CrossEntropy_masked$/float32/^machine$",
		"^Test(FormulasAndTwoOrders.*|FormulasMatchPyTorch.*)$/./float32/^machine$")
	testenv.Rerun(t, pattern, append(double.Env(), plainGPU...)...)
	if double.Counts().Launches == 0 {
		t.Error("nothing ran on the GPU")
	}
}
