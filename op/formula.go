package op

import (
	"fmt"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// addFormula adds a layer that computes a function of its inputs. For a nil node, the function gets a nil value.
func addFormula(
	name, identity string, inputs gorgonia.Nodes, compute func(in ...*ir.Value) *ir.Value,
) (*gorgonia.Node, error) {
	var present gorgonia.Nodes
	var places []int
	for i, n := range inputs {
		if n != nil {
			present, places = append(present, n), append(places, i)
		}
	}
	return addLayer(fmt.Sprint(identity, places), present, func(t conv.Type) *nn.Layer {
		return nn.NewLayer(name, t, shapesOf(present), func(given ...*ir.Value) *ir.Value {
			all := make([]*ir.Value, len(inputs))
			for i, place := range places {
				all[place] = given[i]
			}
			return compute(all...)
		})
	})
}

func shapesOf(nodes gorgonia.Nodes) (shapes [][]int) {
	for _, n := range nodes {
		shapes = append(shapes, slices.Clone(n.Shape()))
	}
	return shapes
}

// checkOptional is checkTensors for nodes that, after the first few, may be nil.
func checkOptional(nodes gorgonia.Nodes, required int, names ...string) error {
	present, presentNames := slices.Clone(nodes[:required]), slices.Clone(names[:required])
	for i := required; i < len(nodes); i++ {
		if nodes[i] != nil {
			present, presentNames = append(present, nodes[i]), append(presentNames, names[i])
		}
	}
	_, _, err := checkTensors(present, presentNames...)
	return err
}

// applyOptions gives settings to each of a layer's options.
func applyOptions[S any, O ~func(*S) error](settings *S, opts []O) error {
	for i, opt := range opts {
		if opt == nil {
			return errors.Errorf("option %d of %d is nil", i+1, len(opts))
		}
		if err := opt(settings); err != nil {
			return err
		}
	}
	return nil
}
