package onnx_test

import (
	"slices"
	"testing"

	pb "github.com/findconv/findconv/internal/testkit/onnxtest"
	"gorgonia.org/tensor"
)

func TestAlignedCornersFollowTheFrameworkThatWroteTheModel(t *testing.T) {
	const producerField = 2
	shrink := pb.Model(
		pb.Input("x", 1, 1, 4), pb.Floats("scales", []int{3}, 1, 1, 0.6), pb.Output("y"),
		pb.Node("y", "Resize", []string{"x", "", "scales"},
			pb.Attribute("mode", "linear"), pb.Attribute("coordinate_transformation_mode", "align_corners")))
	for producer, want := range map[string][]float64{
		"pytorch": {1, 4}, "PaddlePaddle": {1, 4}, "": {1, 1 + 3/1.4},
	} {
		model, err := openBytes(slices.Concat(shrink, pb.Texts(producerField, producer)))
		ok(t, err)
		defer model.Close()
		x := tensor.New(tensor.WithShape(1, 1, 4), tensor.WithBacking([]float32{1, 2, 3, 4}))
		outputs, err := model.Run(t.Context(), map[string]tensor.Tensor{"x": x})
		ok(t, err)
		got := []float64{elementOf(outputs["y"], 0), elementOf(outputs["y"], 1)}
		wantClose(t, "the output of a model by "+producer, got, want, 1e-6)
	}
}
