package checkpoint_test

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/findconv/findconv/checkpoint"
	"github.com/findconv/findconv/machine"
)

// This is version 1 of the format, after the first four steps of a trainee. Never write it again.
const sample = "testdata/version1.safetensors"

func TestOutputsMatchPyTorchsOnTheSameFile(t *testing.T) {
	var outputs map[string][]float64
	succeed(t, json.Unmarshal(must(os.ReadFile("testdata/pytorch.json")), &outputs))
	for _, name := range []string{"float32", "float64", "float16", "bfloat16", "version1"} {
		m := newModel(t, 1, 2).open(machine.WithEval())
		x := m.x.Value().Data().([]float32)
		for i := range x {
			x[i] = float32(math.Sin(float64(i)))
		}
		succeed(t, checkpoint.Load("testdata/"+name+".safetensors", m.weights))
		for i, got := range m.output() {
			if want := outputs[name][i]; !(math.Abs(float64(got)-want) < 2e-6) {
				t.Errorf("%s: output %d is %v, want %v", name, i, got, want)
			}
		}
	}
}

// Loading and saving again gives the same bytes, so all of the sample was understood, and PyTorch reads what we write.
func TestTheSampleOpensWhole(t *testing.T) {
	path, m, notes := newPath(t), newTrainee(t, 2, adamW()), map[string]string{}
	opts := append(m.withEverything, checkpoint.WithMetadata(notes))
	succeed(t, checkpoint.Load(sample, m.weights, opts...))
	wantEqual(t, "the notes", notes, map[string]string{"step": "4"})
	succeed(t, checkpoint.Save(path, m.weights, opts...))
	wantEqual(t, "the file", must(os.ReadFile(path)), must(os.ReadFile(sample)))
}
