package op_test

import (
	"math"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "panic") {
			t.Errorf("got error %q, want one with %q", err, word)
		}
	}
}

// call holds the arguments of a 2D convolution, which are right until a case spoils one.
type call struct {
	g                             *gorgonia.ExprGraph
	x, w                          *gorgonia.Node
	kernel, pad, stride, dilation ints
	opts                          []op.Option
	transposed                    bool
}

func (c *call) node(name string, dtype tensor.Dtype, shape ...int) *gorgonia.Node {
	return gorgonia.NewTensor(c.g, dtype, len(shape), gorgonia.WithShape(shape...), gorgonia.WithName(name))
}

func (c *call) float32(name string, shape ...int) *gorgonia.Node {
	return c.node(name, tensor.Float32, shape...)
}

func TestBadArgumentsAreRefusedWhenBuilt(t *testing.T) {
	with := func(opts ...op.Option) func(*call) { return func(c *call) { c.opts = opts } }
	transposed := func(spoil func(*call)) func(*call) {
		return func(c *call) {
			c.transposed, c.w = true, c.float32("t", 4, 6, 3, 3)
			spoil(c)
		}
	}
	elsewhere := &call{g: gorgonia.NewGraph()}
	for name, test := range map[string]struct {
		spoil func(*call)
		words []string
	}{
		"nil input":  {func(c *call) { c.x = nil }, []string{"input is nil"}},
		"nil filter": {func(c *call) { c.w = nil }, []string{"filter is nil"}},
		"nil bias":   {with(op.WithBias(nil)), []string{"bias is nil"}},
		"nil option": {with(op.WithReLU(), nil), []string{"option 2 of 2"}},
		"statement":  {func(c *call) { c.x = gorgonia.Read(c.x, new(gorgonia.Value)) }, []string{"input", "no value"}},
		"filter of another graph": {func(c *call) { c.w = elsewhere.float32("far", 6, 4, 3, 3) },
			[]string{`filter "far"`, "another graph"}},
		"bias of another graph": {with(op.WithBias(elsewhere.float32("far", 6))), []string{"bias", "another graph"}},
		"only constants": {func(c *call) {
			c.x = gorgonia.NewConstant(graphtest.Seeded(conv.Float32, 1, 1, 1, 3, 3))
			c.w = c.x
		}, []string{"constant"}},
		"input's rank":  {func(c *call) { c.x = c.float32("v", 2, 4, 8) }, []string{"[2 4 8]", "want 4"}},
		"scalar input":  {func(c *call) { c.x = c.float32("s") }, []string{"0 axes", "want 4"}},
		"filter's rank": {func(c *call) { c.w = c.float32("v", 6, 4, 3, 3, 3) }, []string{"[6 4 3 3 3]", "want 4"}},
		"integers": {func(c *call) { c.x = c.node("i", tensor.Int, 2, 4, 8, 8) },
			[]string{"is int", "float32 or float64"}},
		"mixed types": {func(c *call) { c.w = c.node("d", tensor.Float64, 6, 4, 3, 3) },
			[]string{"filter is float64", "want float32"}},
		"bias's type": {func(c *call) { c.opts = []op.Option{op.WithBias(c.node("b", tensor.Float64, 6))} },
			[]string{"bias is float64", "want float32"}},
		"channels": {func(c *call) { c.w = c.float32("v", 6, 5, 3, 3) },
			[]string{"5 input channels", "want 4"}},
		"channels in groups":  {with(op.WithGroups(2)), []string{"4 input channels", "want 2"}},
		"transposed channels": {func(c *call) { c.transposed = true }, []string{"6 input channels", "want 4"}},
		"kernel":              {func(c *call) { c.kernel = ints{1, 9} }, []string{"[1 9]", "want [3 3]"}},
		"kernel's length":     {func(c *call) { c.kernel = ints{3} }, []string{"[3]", "want [3 3]"}},
		"bias's length": {func(c *call) { c.opts = []op.Option{op.WithBias(c.float32("b", 5))} },
			[]string{"[5]", "want [6] or [1 6 1 1]"}},
		"bias's shape": {func(c *call) { c.opts = []op.Option{op.WithBias(c.float32("b", 6, 1, 1))} },
			[]string{"[6 1 1]", "[1 6 1 1]"}},
		"bias's rank": {func(c *call) { c.opts = []op.Option{op.WithBias(c.float32("b", 1, 6, 1, 1, 1))} },
			[]string{"[1 6 1 1 1]"}},
		"groups of channels": {with(op.WithGroups(3)), []string{"3 groups", "4 channels"}},
		"groups of filters":  {with(op.WithGroups(4)), []string{"4 groups", "6 output channels"}},
		"no groups":          {with(op.WithGroups(0)), []string{"groups is 0", "at least 1"}},
		"window": {func(c *call) { c.dilation = ints{1, 4} },
			[]string{"axis 3", "window of 9", "input of 8"}},
		"empty batch": {func(c *call) { c.x = c.float32("v", 0, 4, 8, 8) },
			[]string{"[0 4 8 8]", "at least 1"}},
		"negative size":    {func(c *call) { c.w = c.float32("v", 6, 4, -3, 3) }, []string{"-3", "at least 1"}},
		"negative pad":     {func(c *call) { c.pad = ints{0, -1} }, []string{"pad [0 -1]", "at least 0"}},
		"negative end pad": {with(op.WithPadEnd(-2, 0)), []string{"end pad [-2 0]"}},
		"zero stride":      {func(c *call) { c.stride = ints{0, 1} }, []string{"stride [0 1]", "at least 1"}},
		"zero dilation":    {func(c *call) { c.dilation = ints{1, 0} }, []string{"dilation [1 0]", "at least 1"}},
		"pad's length":     {func(c *call) { c.pad = ints{1, 1, 1, 1} }, []string{"4 values", "want 2"}},
		"overflowing pad":  {func(c *call) { c.pad = ints{math.MaxInt, 0} }, []string{"pad", "limit"}},
		"overflowing window": {func(c *call) { c.dilation = ints{conv.MaxElements, 1} },
			[]string{"dilated filter", "limit"}},
		"overflowing size": {func(c *call) { c.x = c.float32("v", 1<<32, 4, 1<<30, 8) }, []string{"input", "limit"}},
		"input past limit": {func(c *call) { c.x = c.float32("v", 1<<28+1, 4, 8, 8) },
			[]string{"input", "68719476736"}},
		"output past limit": {func(c *call) { c.pad = ints{1 << 20, 1 << 20} }, []string{"output", "68719476736"}},
		"overflowing transposed stride": {transposed(func(c *call) { c.stride = ints{conv.MaxElements, 1} }),
			[]string{"strided input", "limit"}},
		"transposed pad": {transposed(func(c *call) { c.pad = ints{5, 0} }),
			[]string{"padding of 10", "output of 10"}},
		"large output pad": {transposed(with(op.WithOutputPad(1, 0))), []string{"output pad 1", "stride (1)"}},
		"output pad":       {with(op.WithOutputPad(0, 0)), []string{"only to a transposed"}},
		"auto pad with pad": {func(c *call) { c.pad, c.opts = ints{1, 1}, []op.Option{op.WithAutoPad(op.SameUpper)} },
			[]string{"conflicts", "[1 1]"}},
		"auto pad with end pad": {with(op.WithAutoPad(op.SameLower), op.WithPadEnd(1, 1)), []string{"conflicts"}},
		"unknown auto pad":      {with(op.WithAutoPad(7)), []string{"7", "SameUpper"}},
		"alpha":                 {with(op.WithLeakyReLU(math.NaN())), []string{"NaN", "finite"}},
		"unknown mode":          {with(op.WithFindMode(9)), []string{"9", "DYNAMIC_HYBRID"}},
		"zero mode":             {with(op.WithFindMode(0)), []string{"0", "NORMAL"}},
		"unknown device":        {with(op.WithDevice("tpu")), []string{`"tpu"`, "rocm:1"}},
		"device's index":        {with(op.WithDevice("rocm:-1")), []string{`"rocm:-1"`}},
		"absent device":         {with(op.WithDevice("rocm:999")), []string{"rocm:999"}},
		"empty device":          {with(op.WithDevice("")), []string{"empty", "auto"}},
		"negative budget":       {with(op.WithFindBudget(-1)), []string{"-1ns"}},
		"negative workspace":    {with(op.WithWorkspaceLimit(-5)), []string{"-5"}},
		"unknown precision":     {with(op.WithPrecision(9)), []string{"9", "TF32"}},
		"precision with float64": {func(c *call) {
			c.x, c.w = c.node("d", tensor.Float64, 2, 4, 8, 8), c.node("e", tensor.Float64, 6, 4, 3, 3)
			c.opts = []op.Option{op.WithPrecision(op.TF32)}
		}, []string{"tf32", "only to float32"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := &call{g: gorgonia.NewGraph()}
			c.x, c.w = c.float32("x", 2, 4, 8, 8), c.float32("w", 6, 4, 3, 3)
			test.spoil(c)
			constructor, prefix := op.Conv2D, "op.Conv2D: "
			if c.transposed {
				constructor, prefix = op.ConvTranspose2D, "op.ConvTranspose2D: "
			}
			before := len(c.g.AllNodes())
			_, err := constructor(c.x, c.w, c.kernel, c.pad, c.stride, c.dilation, c.opts...)
			mentions(t, err, append(test.words, prefix)...)
			if len(c.g.AllNodes()) != before {
				t.Error("the refused layer left nodes in the graph")
			}
		})
	}
}

func TestBadValuesAreRefusedWhenRun(t *testing.T) {
	l := conv.Layer{X: ints{1, 2, 4, 6}, W: ints{3, 2, 3, 3}}
	reshape := func(shape ...int) func(*gorgonia.Node) error {
		return func(x *gorgonia.Node) error { return x.Value().(*tensor.Dense).Reshape(shape...) }
	}
	// Let checks some values itself, so these go around it, as users do.
	replace := func(with *tensor.Dense) func(*gorgonia.Node) error {
		return func(x *gorgonia.Node) error {
			*x.Value().(*tensor.Dense) = *with
			return nil
		}
	}
	for name, test := range map[string]struct {
		spoil func(x *gorgonia.Node) error
		words []string
	}{
		"reshaped":        {reshape(1, 2, 6, 4), []string{"(1, 2, 6, 4)", "want (1, 2, 4, 6)"}},
		"axis of 1 moved": {reshape(2, 1, 4, 6), []string{"(2, 1, 4, 6)", "want (1, 2, 4, 6)"}},
		"smaller":         {replace(graphtest.Seeded(conv.Float32, 1, 1, 2, 4, 5)), []string{"(1, 2, 4, 5)"}},
		"float64":         {replace(graphtest.Seeded(conv.Float64, 1, l.X...)), []string{"is float64", "want float32"}},
		"integers": {replace(tensor.New(tensor.Of(tensor.Int), tensor.WithShape(l.X...))),
			[]string{"is int", "want float32"}},
		"empty":  {replace(new(tensor.Dense)), []string{"no data"}},
		"scalar": {func(x *gorgonia.Node) error { return gorgonia.Let(x, float32(1)) }, []string{"shape ()"}},
		"state input replaced": {func(x *gorgonia.Node) error {
			return gorgonia.Let(x.Graph().ByName("findconv")[0], 1.0)
		},
			[]string{`"findconv"`, "leave it"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, l)
			ok(t, test.spoil(m.Inputs[0]))
			mentions(t, m.Run(), test.words...)
		})
	}
}

func TestAGradientOfTheWrongShapeIsRefused(t *testing.T) {
	m := newModel(t, conv.Layer{X: ints{1, 2, 4, 6}, W: ints{3, 2, 3, 3}, Type: conv.Float64})
	_, err := gorgonia.Backpropagate(gorgonia.Nodes{m.Y},
		gorgonia.Nodes{variable(m.Graph, "dy", 3, 1, 3, 4, 2)}, m.Inputs)
	mentions(t, err, "(1, 3, 4, 2)", "(1, 3, 2, 4)")
}
