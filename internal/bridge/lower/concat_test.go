package lower_test

import (
	"testing"

	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestPartsOfAWideConcatGetTheirOwnGradients(t *testing.T) {
	const channels = 256
	type convolution = func(x *gorgonia.Node, name string, inputs int) *gorgonia.Node
	ours := func(x *gorgonia.Node, name string, inputs int) *gorgonia.Node {
		return must(op.Conv2D(x, seeded(x.Graph(), name, channels, inputs, 1, 1), nil, nil, nil, nil))
	}
	theirs := func(x *gorgonia.Node, name string, inputs int) *gorgonia.Node {
		w := seeded(x.Graph(), name, channels, inputs, 1, 1)
		return must(gorgonia.Conv2d(x, w, tensor.Shape{1, 1}, nil, []int{1, 1}, nil))
	}
	uNet := func(convolve convolution, skipAt int) func(x *gorgonia.Node) (parts [2]*gorgonia.Node) {
		return func(x *gorgonia.Node) (parts [2]*gorgonia.Node) {
			parts[skipAt] = must(gorgonia.Rectify(convolve(x, "a", 2)))
			parts[1-skipAt] = convolve(parts[skipAt], "b", channels)
			return parts
		}
	}
	branches := func(convolve convolution, rectify func(*gorgonia.Node) (*gorgonia.Node, error)) builder {
		return func(x *gorgonia.Node) [2]*gorgonia.Node {
			return [2]*gorgonia.Node{must(rectify(convolve(x, "a", 2))), must(rectify(convolve(x, "b", 2)))}
		}
	}
	for name, build := range map[string]builder{
		"a skip first": uNet(ours, 0), "a skip last": uNet(ours, 1),
		"a skip first, with Conv2d": uNet(theirs, 0), "a skip last, with Conv2d": uNet(theirs, 1),
		"branches": branches(ours, op.Rectify), "branches, with Conv2d": branches(theirs, gorgonia.Rectify),
	} {
		// Joined in two rows a part, the elements are in the same order, and no slices merge.
		wide, narrow := gradientsOfJoin(t, build, 2, channels, 2, 2), gradientsOfJoin(t, build, 2, 2, 2*channels)
		near(t, name, wide, narrow, 1e-12)
	}
}

type builder = func(x *gorgonia.Node) (parts [2]*gorgonia.Node)

// gradientsOfJoin returns those of the input and both filters, when parts are joined in a shape.
func gradientsOfJoin(t *testing.T, build builder, shape ...int) (gradients []float64) {
	g := gorgonia.NewGraph()
	parts := build(seeded(g, "x", 2, 2, 2, 2))
	for i, part := range parts {
		if !part.Shape().Eq(shape) {
			parts[i] = must(gorgonia.Reshape(part, shape))
		}
	}
	inputs := gorgonia.Nodes{g.ByName("x")[0], g.ByName("a")[0], g.ByName("b")[0]}
	differentiate(t, must(gorgonia.Sin(must(gorgonia.Concat(1, parts[:]...)))), inputs...)
	run(t, g)
	for _, n := range inputs {
		gradients = append(gradients, gradientOf(t, n)...)
	}
	return gradients
}
