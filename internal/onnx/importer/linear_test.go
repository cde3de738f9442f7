package importer

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/onnx/file"
)

func TestALongBiasIsCutAndAShortOneRefused(t *testing.T) {
	for length, want := range map[int][]float64{2: nil, 3: {1, 2, 3}, 8: {1, 2, 3}} {
		w := file.NewTensor(file.Float32, []int{3, 1, 1}, func(int) float64 { return 1 })
		bias := file.NewTensor(file.Float32, []int{length}, func(i int) float64 { return float64(i + 1) })
		w.Name, bias.Name = "w", "bias"
		m := &file.Model{Opset: 20, Graph: &file.Graph{
			Inputs: []file.Info{{Name: "x", Type: file.Float32}}, Initializers: []*file.Tensor{w, bias},
			Nodes: []*file.Node{{Op: "Conv", Inputs: []string{"x", "w", "bias"}, Outputs: []string{"y"}}},
		}}
		g, err := Import(m, Config{
			Shapes: map[string][]int{"x": {1, 1, 4}}, MemoryLimit: 1 << 20,
			Options: func(*file.Node) *engine.Options { return new(engine.Options) },
		})
		var got []float64
		if err == nil {
			got = g.evaluate(g.Named["y"].Inputs[2])
		}
		if !slices.Equal(got, want) {
			t.Errorf("a bias of %d gives %v and the error %v, want %v", length, got, err, want)
		}
	}
}
