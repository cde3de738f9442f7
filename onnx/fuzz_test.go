package onnx_test

import (
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/testkit/onnxtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/onnx"
	"google.golang.org/protobuf/encoding/protowire"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// fuzzSeeds returns small models that run, with the operators that have the most to get wrong.
func fuzzSeeds(t testing.TB) [][]byte {
	classifier, err := os.ReadFile(classifierPath)
	ok(t, err)
	a, ints, weight := onnxtest.Attribute, onnxtest.Ints, onnxtest.Weight
	node := func(line string, attributes ...[]byte) []byte { // output, operator, inputs
		words := strings.Split(line, " ")
		return onnxtest.Node(words[0], words[1], words[2:], attributes...)
	}
	window := slices.Concat(a("kernel_shape", []int{3, 2}), a("strides", []int{2, 1}), a("pads", []int{1, 0, 1, 1}))
	branch := slices.Concat(node("z Neg x"), onnxtest.Output("z"))
	seeds := [][]byte{classifier}
	for _, graph := range [][][]byte{
		{weight("w", 2, 2, 3, 2), node("y Conv x w", window, a("group", 2), a("dilations", []int{1, 2}))},
		{weight("w", 4, 1, 3, 2), node("y ConvTranspose x w", window, a("output_padding", []int{1, 0}))},
		{weight("w", 4, 1, 3, 2), node("y ConvTranspose x w", a("output_shape", []int{8, 7}))},
		{node("y MaxPool x", window, a("ceil_mode", 1), a("dilations", []int{1, 1}))},
		{node("y AveragePool x", window, a("count_include_pad", 1))},
		{node("y LRN x", a("size", 3), a("beta", 0.5))},
		{weight("w", 4), node("n InstanceNormalization x w w"), node("y Softmax n", a("axis", 1))},
		{weight("w", 6), node("y LayerNormalization x w w", a("axis", -1))},
		{ints("s", 1, 4, 9, 3), node("y Resize x   s", a("mode", "cubic"), a("antialias", 1))},
		{onnxtest.Floats("s", []int{4}, 1, 1, 2, 1.5), node("y Resize x  s")},
		{ints("p", 0, 0, 1, 2, 0, 0, -1, 3), node("z Pad x p", a("mode", "reflect")), node("y Pad z p")},
		{ints("s", 4, 1), ints("e", 0, 9), ints("a", 2, -1), ints("by", -2, 2), node("y Slice x s e a by")},
		{ints("i", 3, 0, -1), node("g Gather x i", a("axis", 1)), node("y Concat g x", a("axis", 1))},
		{ints("s", 1, 3), node("y Split x s", onnxtest.Texts(2, "rest"), a("axis", 1))},
		{ints("s", 0, -1, 6), weight("w", 6, 2), node("r Reshape x s"), node("y MatMul r w")},
		{weight("w", 2, 6), node("f Flatten x", a("axis", 3)), node("y Gemm f w", a("transB", 1))},
		{ints("r", 2, 1, 1, 2), node("t Tile x r"), node("y Transpose t", a("perm", []int{0, 2, 3, 1}))},
		{ints("a", 0), ints("s", 2, 1, 1, 1, 1), node("u Unsqueeze x a"), node("y Expand u s")},
		{node("d DepthToSpace x", a("blocksize", 2)), node("y SpaceToDepth d", a("blocksize", 2))},
		{node("m ReduceMean x", a("axes", []int{1})), node("i ArgMax m", a("axis", 2)), node("y Cast i", a("to", 1))},
		{node("s Shape x"), node("c ConstantOfShape s"), node("l Less x c"), node("y Where l c x")},
		{ints("a", 0), ints("b", 6), ints("c", 1), node("r Range a b c"), node("y Cast r", a("to", 1))},
		{ints("c", 1), node("y If c", a("then_branch", branch), a("else_branch", branch))},
	} {
		x, y := onnxtest.Input("x", 1, 4, 6, 6), onnxtest.Output("y")
		seeds = append(seeds, onnxtest.Model(x, slices.Concat(graph...), y))
	}
	return seeds
}

// hiddenPanic matches an error that is a bug which was recovered from, and tells a user nothing.
var hiddenPanic = regexp.MustCompile(`: panic: |runtime error`)

// exercise opens, runs and builds a model on small inputs, and reports whether it ran.
// It may fail, but may not panic or take much memory.
func exercise(t *testing.T, data []byte) (ran bool) {
	check := func(err error) bool {
		if err != nil && hiddenPanic.MatchString(err.Error()) {
			t.Errorf("%v\nfor the model %q", err, data)
		}
		return err == nil
	}
	bytes := allocatedBy(func() {
		model, err := openBytes(data, onnx.WithMemoryLimit(smallLimit), onnx.WithDevice("cpu"))
		if !check(err) {
			return
		}
		defer model.Close()
		g, inputs, nodes := gorgonia.NewGraph(), map[string]tensor.Tensor{}, map[string]*gorgonia.Node{}
		for _, in := range model.Inputs() {
			shape, size := slices.Clone(in.Shape), 1.0
			for axis := range shape {
				if shape[axis] < 0 {
					shape[axis] = 4
				}
				size *= float64(shape[axis])
			}
			if len(shape) == 0 || size == 0 || size > 1<<12 {
				return
			}
			inputs[in.Name] = tensor.New(tensor.Of(in.Dtype), tensor.WithShape(shape...))
			nodes[in.Name] = gorgonia.NewTensor(g, in.Dtype, len(shape),
				gorgonia.WithShape(shape...), gorgonia.WithName(in.Name))
		}
		_, err = model.Run(t.Context(), inputs)
		ran = check(err)
		_, err = model.Build(g, "model.", nodes)
		check(err)
	})
	if bytes > 64*smallLimit {
		t.Errorf("%d bytes were allocated for the model %q", bytes, data)
	}
	return ran
}

// mutate changes, drops or repeats one field, at any depth. It keeps the lengths right, so that the reader gets far.
func mutate(data []byte, random *rand.Rand) []byte {
	var fields [][]byte
	for rest := data; len(rest) > 0; {
		_, _, size := protowire.ConsumeField(rest)
		if size < 0 { // a name, or a tensor's elements
			data = slices.Clone(data)
			data[random.IntN(len(data))] = byte(random.Uint32())
			return data
		}
		fields, rest = append(fields, rest[:size]), rest[size:]
	}
	if len(fields) == 0 {
		return data
	}
	i := random.IntN(len(fields))
	number, wire, size := protowire.ConsumeTag(fields[i])
	switch choice := random.IntN(24); {
	case choice == 0:
		fields[i] = nil
	case choice == 1:
		fields = append(fields, fields[i])
	case wire == protowire.BytesType:
		inner, _ := protowire.ConsumeBytes(fields[i][size:])
		fields[i] = onnxtest.Field(number, mutate(inner, random))
	default:
		awkward := []int{random.IntN(12) - 3, 1<<random.IntN(63) - random.IntN(2), math.MinInt >> random.IntN(63)}
		fields[i] = onnxtest.Numbers(number, awkward[choice%len(awkward)])
	}
	return slices.Concat(fields...)
}

func TestMutatedModels(t *testing.T) {
	rounds := 100
	if testenv.Long() {
		rounds = 10_000
	}
	random, ran := rand.New(rand.NewPCG(1, 2)), 0
	for i, seed := range fuzzSeeds(t) {
		if !exercise(t, seed) {
			t.Errorf("seed %d does not run", i)
		}
		for range rounds {
			if exercise(t, mutate(seed, random)) {
				ran++
			}
		}
	}
	if ran < rounds {
		t.Errorf("only %d mutated models ran, so the rest of the package was hardly tried", ran)
	}
}

func FuzzModel(f *testing.F) {
	for _, seed := range fuzzSeeds(f) {
		f.Add(seed, uint64(0))
	}
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		for range seed % 4 {
			data = mutate(data, random)
		}
		exercise(t, data)
	})
}
