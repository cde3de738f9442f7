package op_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// spatialCase is a call of a pooling, resizing or padding layer. See spatial.py in package cases.
type spatialCase struct {
	Layer                                       string
	X, Kernel, Pad, End, Stride, Dilation, Size ints
	Factors                                     []float64
	Ceil, Linear, Align                         bool
	WithoutPad                                  bool `json:"without_pad"`
	Mode                                        string
	Value                                       float64

	Single bool           // whether PyTorch computed in float32
	Want   []cases.Digest // of y, dx, and dy's gradient
}

func (c spatialCase) apply(x *gorgonia.Node) (*gorgonia.Node, error) {
	pool := []op.PoolOption{op.WithPoolPadEnd(c.End...)}
	if c.Ceil {
		pool = append(pool, op.WithCeilMode())
	}
	if c.WithoutPad {
		pool = append(pool, op.WithoutPadInCount())
	}
	how, resize := op.ResizeNearest, []op.ResizeOption{op.WithScaleFactor(c.Factors...)}
	if c.Linear {
		how = op.ResizeLinear
	}
	if c.Align {
		resize = append(resize, op.WithAlignCorners())
	}
	switch c.Layer {
	case "MaxPool":
		return op.MaxPool(x, c.Kernel, c.Pad, c.Stride, c.Dilation, pool...)
	case "AveragePool":
		return op.AveragePool(x, c.Kernel, c.Pad, c.Stride, pool...)
	case "AdaptiveAveragePool":
		return op.AdaptiveAveragePool(x, c.Size)
	case "Resize":
		return op.Resize(x, c.Size, how, resize...)
	}
	modes := map[string]op.PadMode{"reflect": op.PadReflect, "replicate": op.PadReplicate, "circular": op.PadWrap}
	return op.Pad(x, c.Pad, c.End, op.WithPadMode(modes[c.Mode]), op.WithPadValue(c.Value))
}

// derivatives returns y, dx, and the gradient that one of dx gives to dy.
func derivatives(t *testing.T, x, y *gorgonia.Node) gorgonia.Nodes {
	const seedDDX = 5
	dy := graphtest.Variable(x.Graph(), "dy", graphtest.Seeded(typeOf(x), cases.SeedDY, y.Shape()...))
	ddx := graphtest.Variable(x.Graph(), "ddx", graphtest.Seeded(typeOf(x), seedDDX, x.Shape()...))
	dx, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x})
	ok(t, err)
	ddy, err := gorgonia.Backpropagate(dx, gorgonia.Nodes{ddx}, gorgonia.Nodes{dy})
	ok(t, err)
	return gorgonia.Nodes{y, dx[0], ddy[0]}
}

// checkOnBothMachines checks the values of nodes after runs on a TapeMachine, and after runs on ours.
func checkOnBothMachines(t *testing.T, nodes gorgonia.Nodes, check func(on string, i int, got []float64)) {
	g, values := nodes[0].Graph(), make([]gorgonia.Value, len(nodes))
	for i, n := range nodes {
		gorgonia.Read(n, &values[i])
	}
	ours, err := machine.New(g)
	ok(t, err)
	for name, vm := range map[string]gorgonia.VM{"a TapeMachine": gorgonia.NewTapeMachine(g), "our machine": ours} {
		for range 2 { // the second run has what the first kept
			clear(values)
			vm.Reset()
			ok(t, vm.RunAll())
		}
		for i, value := range values {
			check(name, i, graphtest.Floats(value))
		}
		ok(t, vm.Close())
	}
}

func TestSpatialLayersMatchPyTorch(t *testing.T) { matchSpatialCases(t, types...) }

func matchSpatialCases(t *testing.T, types ...conv.Type) {
	text, err := os.ReadFile("testdata/spatial.json")
	ok(t, err)
	var list []spatialCase
	ok(t, json.Unmarshal(text, &list))
	for i, c := range list {
		for _, elementType := range types {
			t.Run(fmt.Sprint(c.Layer, i, "/", elementType), func(t *testing.T) {
				x := graphtest.Variable(gorgonia.NewGraph(), "x", graphtest.Seeded(elementType, cases.SeedX, c.X...))
				y, err := c.apply(x)
				ok(t, err)
				nodes, tolerance := derivatives(t, x, y), 1e-12
				if c.Single || elementType == conv.Float32 {
					tolerance = 2e-6
				}
				checkOnBothMachines(t, nodes, func(on string, i int, got []float64) {
					if err := cases.Verify(c.Want[i], nodes[i].Shape(), got, tolerance); err != nil {
						t.Errorf("derivative %d on %s: %v", i, on, err)
					}
				})
			})
		}
	}
}

// A pooling is linear once its maxima are known, so its second derivative picks what it picked from x.
func TestMaxPoolOfPaddingHasASecondDerivative(t *testing.T) {
	x := variable(gorgonia.NewGraph(), "x", 5, 2, 3, 4, 5) // with the seed of dx's gradient
	var y []float64
	nodes := derivatives(t, x, must(op.MaxPool2D(x, ints{2, 3}, ints{0, 3, 4, 1}, ints{1, 1})))
	checkOnBothMachines(t, nodes, func(on string, i int, got []float64) {
		if i == 0 {
			y = got
		}
		for j := 0; i == 2 && j < len(y); j++ {
			if got[j] != y[j] && (got[j] != 0 || y[j] != -math.MaxFloat64) {
				t.Fatalf("on %s, element %d is %v, where y is %v", on, j, got[j], y[j])
			}
		}
	})
}

func TestLongAveragesAreAccurate(t *testing.T) {
	const length, value = 1 << 18, float32(0.1)
	data := tensor.New(tensor.WithShape(1, 1, length+1), tensor.WithBacking(slices.Repeat([]float32{value}, length+1)))
	x := graphtest.Variable(gorgonia.NewGraph(), "x", data)
	// As plain tables, these windows would have a billion taps.
	sliding := must(op.AveragePool(x, ints{length / 2}, nil, ints{16}))
	checkOnBothMachines(t, gorgonia.Nodes{must(op.AdaptiveAveragePool(x, ints{2})), sliding},
		func(on string, _ int, got []float64) {
			near(t, "the averages on "+on, got, slices.Repeat([]float64{float64(value)}, len(got)), 2e-6)
		})
}

func TestSpatialLayersOnTheDouble(t *testing.T) {
	double := onDouble(t, plainGPU...)
	if double == nil {
		return
	}
	x := variable(gorgonia.NewGraph(), "x", 1, 2, 3, 7, 6)
	y := must(op.Resize(x, ints{9, 11}, op.ResizeLinear))
	ours, err := machine.New(x.Graph())
	ok(t, err)
	for _, vm := range []gorgonia.VM{ours, gorgonia.NewTapeMachine(x.Graph())} {
		ok(t, vm.RunAll())
		before := double.Counts()
		vm.Reset()
		ok(t, vm.RunAll())
		after := double.Counts()
		if after.Launches-before.Launches != 2 || after.Uploads-before.Uploads > 1 {
			t.Errorf("%v on %T: counts went from %+v to %+v, want two launches and no table going up again",
				y, vm, before, after)
		}
		ok(t, vm.Close())
	}
	if testenv.Long() { // it compiles many kernels
		matchSpatialCases(t, conv.Float32)
	}
}

func TestBadSpatialArgumentsAreRefused(t *testing.T) {
	const most, average, adaptive = math.MaxInt, "AveragePool", "AdaptiveAveragePool"
	two := ints{2, 2}
	for want, c := range map[string]spatialCase{
		"input [4 5] has 2 axes":        {Layer: "MaxPool", X: ints{4, 5}, Kernel: two},
		"kernel [2] has 1 values":       {Layer: "MaxPool", Kernel: ints{2}},
		"kernel [2 0]":                  {Layer: average, Kernel: ints{2, 0}},
		"stride [1 0]":                  {Layer: average, Kernel: two, Stride: ints{1, 0}},
		"pad [-1 0]":                    {Layer: "MaxPool", Kernel: two, Pad: ints{-1, 0}},
		"end pad [1] has 1 values":      {Layer: average, Kernel: two, End: ints{1}},
		"dilation [1 5]: the window is": {Layer: "MaxPool", Kernel: two, Dilation: ints{1, 5}},
		"[1 6]: a window holds nothing": {Layer: "MaxPool", Kernel: two, Pad: ints{0, 1}, Dilation: ints{1, 6}},
		"end pad [0 3], stride [2 2]":   {Layer: average, Kernel: two, End: ints{0, 3}},
		"the limit is 65536":            {Layer: "MaxPool", X: ints{1, 1, 70000}, Kernel: ints{70000}},
		"only to AveragePool":           {Layer: "MaxPool", Kernel: two, WithoutPad: true},
		"size [] has 0 values":          {Layer: adaptive},
		"output [1 2 3 0]":              {Layer: adaptive, Size: ints{3, 0}},
		"is too long":                   {Layer: "Resize", Size: ints{1, most}},
		"size [2 2] conflicts":          {Layer: "Resize", Size: two, Factors: []float64{2}},
		"scale factor [1 2 3] has 3":    {Layer: "Resize", Factors: []float64{1, 2, 3}},
		"scale factor [NaN]":            {Layer: "Resize", Factors: []float64{math.NaN()}},
		"input [1 2 4 5] 0.4 long":      {Layer: "Resize", Factors: []float64{0.1}},
		"only to ResizeLinear":          {Layer: "Resize", Size: two, Align: true},
		"start [1] has 1 values":        {Layer: "Pad", Pad: ints{1}},
		"[-2 0], on axis 2":             {Layer: "Pad", Pad: ints{-2, 0}, End: ints{-2, 0}},
		"cropping leaves nothing":       {Layer: "Pad", Pad: ints{-most, 0}, End: ints{-most, 0}},
		"is too much":                   {Layer: "Pad", Pad: ints{most, 0}, End: ints{most, 0}},
		"cannot reflect 4 elements":     {Layer: "Pad", Pad: ints{4, 0}, Mode: "reflect"},
		"cannot wrap 5 elements":        {Layer: "Pad", Pad: ints{0, -1}, End: ints{0, 5}, Mode: "circular"},
		"the value 3 applies only":      {Layer: "Pad", Mode: "reflect", Value: 3},
	} {
		if c.X == nil {
			c.X = ints{1, 2, 4, 5}
		}
		_, err := c.apply(variable(gorgonia.NewGraph(), "x", 1, c.X...))
		mentions(t, err, "op."+c.Layer, want)
	}
	x := variable(gorgonia.NewGraph(), "x", 1, 1, 2, 4, 5)
	for want, call := range map[string]func() (*gorgonia.Node, error){
		"the input is nil":       func() (*gorgonia.Node, error) { return op.Pad(nil, two, two) },
		"option 1 of 1 is nil":   func() (*gorgonia.Node, error) { return op.MaxPool(x, two, nil, nil, nil, nil) },
		"the mode is 9":          func() (*gorgonia.Node, error) { return op.Pad(x, two, two, op.WithPadMode(9)) },
		"the interpolation is 2": func() (*gorgonia.Node, error) { return op.Resize(x, two, 2) },
	} {
		_, err := call()
		mentions(t, err, want)
	}
}
