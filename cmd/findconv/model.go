package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/importer"
	"github.com/findconv/findconv/internal/onnx/serve"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

func isModel(path string) bool { return strings.EqualFold(filepath.Ext(path), ".onnx") }

// shapes is the value of --shape, by the input's name. A model's only input may have the empty name.
type shapes map[string][]int

func shapeFlag(cmd *cobra.Command) shapes {
	s := shapes{}
	cmd.Flags().Var(s, "shape", "of a model's input with free axes: 1x3x224x224, or NAME=1x3x224x224 for each of many")
	return s
}

func (s shapes) String() string { return "" }
func (s shapes) Type() string   { return "shape" }

func (s shapes) Set(text string) error {
	equals := strings.LastIndex(text, "=")
	var shape []int
	for field := range strings.SplitSeq(strings.ReplaceAll(text[equals+1:], ",", "x"), "x") {
		size, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || size < 1 {
			return errors.New("want positive sizes, as in 1x3x224x224 or NAME=1x3x224x224")
		}
		shape = append(shape, size)
	}
	s[text[:max(equals, 0)]] = shape
	return nil
}

// refuseFor returns an error if the flag was given for a file that is not a model.
func (s shapes) refuseFor(path string) error {
	if len(s) > 0 {
		return usageError(errors.Errorf("--shape is for a .onnx file, which %s is not", inputName(path)))
	}
	return nil
}

// shapeText writes a shape as --shape takes it, with ? for a free axis.
func shapeText(shape []int) string {
	if shape == nil {
		return "any"
	}
	text := strings.NewReplacer("[", "", "]", "", " ", "x", "-1", "?").Replace(fmt.Sprint(shape))
	return cmp.Or(text, "scalar")
}

// errFreeAxes means that an input's shape is neither in the model nor on the command line.
var errFreeAxes = errors.New("give its shape with --shape")

// of returns an input's shape. A free batch that is not given is 1.
func (s shapes) of(in file.Info, isOnly bool) ([]int, error) {
	shape, given := s[in.Name]
	if !given && isOnly {
		shape, given = s[""]
	}
	if given {
		fits := func(wanted, size int) bool { return wanted < 0 || wanted == size }
		if in.Shape != nil && !slices.EqualFunc(in.Shape, shape, fits) {
			return nil, errors.Errorf("input %q is %s, but --shape gives %s",
				in.Name, shapeText(in.Shape), shapeText(shape))
		}
		return shape, nil
	}
	shape = slices.Clone(in.Shape)
	if len(shape) > 0 && shape[0] < 0 {
		shape[0] = 1
	}
	if shape == nil || slices.Contains(shape, -1) {
		return nil, errors.Wrapf(errFreeAxes, "input %q is %s", in.Name, shapeText(in.Shape))
	}
	return shape, nil
}

// requiredInputs leaves out those for which the model has a value.
func requiredInputs(g *file.Graph) []file.Info {
	optional := map[string]bool{}
	for _, t := range g.Initializers {
		optional[t.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Inputs), func(in file.Info) bool { return optional[in.Name] })
}

// model is an ONNX file, with data to run it on.
type model struct {
	*file.Model
	path   string
	inputs map[string]*file.Tensor
}

// modelMemory is the most bytes that a model and a run of it may take.
func modelMemory() int { return int(min(hostMemory().bytes/4*3, math.MaxInt)) }

func readModel(path string, given shapes) (*model, error) {
	m := &model{path: path}
	var err error
	if m.Model, err = file.Open(path, modelMemory()); err == nil {
		err = importer.Check(m.Model)
	}
	if err == nil {
		err = m.makeInputs(given)
	}
	if err != nil {
		return nil, usageError(m.explain(err))
	}
	return m, nil
}

// explain names the file in an error, and escapes the names that the error has from the file.
func (m *model) explain(err error) error { return errors.New(plain(m.path + ": " + err.Error())) }

// makeInputs fills floats with seeded numbers from 0 to 1, and anything else with zeros.
func (m *model) makeInputs(given shapes) error {
	required := requiredInputs(m.Graph)
	var names []string
	for _, in := range required {
		names = append(names, in.Name)
	}
	for name := range given {
		if !slices.Contains(names, name) && (name != "" || len(names) != 1) {
			return errors.Errorf("--shape names the input %q: want NAME=SHAPE for one of %q", name, names)
		}
	}
	m.inputs = map[string]*file.Tensor{}
	random, left := rand.New(rand.NewPCG(1, 1)), float64(modelMemory()-m.Bytes)
	for _, in := range required {
		shape, err := given.of(in, len(required) == 1)
		if err != nil {
			return err
		}
		bytes := float64(in.Type.Carrier().Size())
		for _, size := range shape {
			bytes *= float64(max(size, 1))
		}
		if left -= bytes; left < 0 {
			return errors.Errorf("input %q is %s, which is too large for the memory", in.Name, shapeText(shape))
		}
		element := func(int) float64 { return 0 }
		if in.Type.IsFloat() {
			element = func(int) float64 { return random.Float64() }
		}
		m.inputs[in.Name] = file.NewTensor(in.Type, shape, element)
	}
	return nil
}

func (m *model) session(config serve.Config, p precision) (*serve.Session, error) {
	if p.element == conv.Float64 {
		return nil, usageError(errors.New("--precision is fp64, but a model runs in its own type"))
	}
	config.Precision, config.MemoryLimit = p.precision, modelMemory()
	return serve.New(m.Model, config)
}

// steps returns what a GPU or the CPU would run. It opens no GPU.
func (m *model) steps(cmd *cobra.Command, forGPU bool, p precision) ([]serve.Step, error) {
	session, err := m.session(serve.Config{Device: "cpu", ForGPU: forGPU}, p)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	steps, err := session.Compile(cmd.Context(), m.inputs)
	if err != nil {
		return nil, usageError(m.explain(err))
	}
	return steps, nil
}

// layerName is that of the first node that a step computes.
func layerName(step serve.Step) string {
	if len(step.Nodes) == 0 {
		return "-"
	}
	return cmp.Or(step.Nodes[0].Name, cmp.Or(step.Nodes[0].Outputs...))
}

// convolutionsOf lists each distinct convolution once.
func convolutionsOf(steps []serve.Step) (jobs []job) {
	seen := map[conv.Problem]bool{}
	for _, step := range steps {
		if c, ok := step.Work.(engine.Convolution); ok && !seen[c.Problem] {
			seen[c.Problem] = true
			jobs = append(jobs, job{
				name: layerName(step), pass: conv.Forward, problem: c.Problem,
				transposed: c.Options.Request.Transposed,
			})
		}
	}
	return jobs
}
