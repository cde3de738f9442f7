package window

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
)

func TestReferenceOnSmallExamples(t *testing.T) {
	p := Problem{
		N: 1, C: 1, In: conv.Axes{1, 1, 4}, Dilation: conv.Axes{1, 1, 1},
		Window: conv.Axes{1, 1, 2}, Stride: conv.Axes{1, 1, 1}, Pad: conv.Axes{0, 0, 1}, Out: conv.Axes{1, 1, 5},
	}
	for _, c := range []struct {
		kind   Kind
		inputs [][]float64
		want   string
	}{
		{MaxPool, [][]float64{{-1, -1, math.NaN(), 5}}, "[[-1 -1 NaN NaN 5] [1 0 1 0 0]]"},
		{MaxPoolGradient, [][]float64{{1, 2, 4, 8, 16}, {1, 0, 1, 0, 0}}, "[[3 0 12 16]]"},
		{MaxPoolGather, [][]float64{{1, 2, 4, 8}, {1, 0, 1, 0, 0}}, "[[1 1 4 4 8]]"},
	} {
		p.Kind = c.kind
		if got := fmt.Sprint(Reference(p, c.inputs)); got != c.want {
			t.Errorf("%v gives %s, want %s", c.kind, got, c.want)
		}
	}
}

func TestCheck(t *testing.T) {
	good := Problem{
		Kind: MaxPool, N: 1, C: 1, In: conv.Axes{1, 4, 4}, Window: conv.Axes{1, 2, 2}, Stride: conv.Axes{1, 2, 2},
		Dilation: conv.Axes{1, 1, 1}, Out: conv.Axes{1, 2, 2},
	}
	if err := good.Check(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		want  string
		spoil func(*Problem)
	}{
		{"empty", func(p *Problem) { p.In[1] = 0 }},
		{"below 1", func(p *Problem) { p.Stride[2] = 0 }},
		{"more than 65536", func(p *Problem) { p.Window = conv.Axes{1, 1 << 16, 1 << 62} }},
		{"wholly in the padding", func(p *Problem) { p.Pad[1] = 2 }},
		{"wholly in the padding", func(p *Problem) { p.Out[2] = 3 }},
		{"wholly in the padding", func(p *Problem) { p.Dilation[2], p.Pad[2], p.Out[2] = 6, 4, 3 }},
	} {
		p := good
		c.spoil(&p)
		if err := p.Check(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", p, err, c.want)
		}
	}
}
