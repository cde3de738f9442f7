package op

import (
	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Linear is a dense layer with PyTorch's layout: x·wᵀ + bias, for an x of shape [..., in],
// a w of shape [out, in], and a bias of shape [out], or nil for none. The result is [..., out].
func Linear(x, w, bias *gorgonia.Node) (y *gorgonia.Node, err error) {
	defer bridge.Explain("op.Linear", &err)
	inputs := gorgonia.Nodes{x, w, bias}
	if err := checkOptional(inputs, 2, "input", "weight", "bias"); err != nil {
		return nil, err
	}
	shape, matrix := []int(x.Shape()), []int(w.Shape())
	if len(shape) == 0 || len(matrix) != 2 || matrix[1] != shape[len(shape)-1] {
		return nil, errors.Errorf("weight %v does not fit input %v: want [out, in] and [..., in]", matrix, shape)
	}
	if bias != nil && !isPerChannel(bias.Shape(), matrix[0], 0) {
		return nil, errors.Errorf("bias %v does not fit weight %v: want [%d]", []int(bias.Shape()), matrix, matrix[0])
	}
	return addFormula("Linear", "linear", inputs, func(in ...*ir.Value) *ir.Value {
		return nn.Linear(in[0], in[1], in[2])
	})
}
