package op

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// maxAxis bounds a spatial axis of the layers that keep a table as long as it.
const maxAxis = 1 << 28

// checkSpatial returns the shape of a node that is [N, C, spatial...].
func checkSpatial(x *gorgonia.Node) ([]int, error) {
	if _, _, err := checkTensors(gorgonia.Nodes{x}, "input"); err != nil {
		return nil, err
	}
	shape := slices.Clone([]int(x.Shape()))
	if len(shape) < 3 || len(shape) > 5 {
		return nil, errors.Errorf("input %v has %d axes: want batch, channels and one to three spatial axes",
			shape, len(shape))
	}
	return shape, nil
}

func checkPerAxis[T any](name string, values []T, shape []int) error {
	if len(values) != len(shape)-2 {
		return errors.Errorf("%s %v has %d values: want %d, one for each spatial axis of input %v",
			name, values, len(values), len(shape)-2, shape)
	}
	return nil
}

// checkResampling checks the spatial sizes of an output, before any table is made for them.
func checkResampling(shape, sizes []int) error {
	output := slices.Concat(shape[:2], sizes)
	if max(slices.Max(shape[2:]), slices.Max(sizes)) > maxAxis {
		return errors.Errorf("input %v or output %v is too long: the limit is %d along a spatial axis",
			shape, output, maxAxis)
	}
	return conv.CheckShape("output", output)
}
