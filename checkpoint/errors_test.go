package checkpoint_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/findconv/findconv/checkpoint"
	"github.com/findconv/findconv/optim"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestAFailedLoadListsEverythingAndChangesNothing(t *testing.T) {
	m, notes := newModel(t, 2, 5).open(), map[string]string{}
	before := m.state()
	weights := append(m.weights, filled(m.g, "a", 1, 2), filled(m.g, "b", 1, 2))
	err := checkpoint.Load("testdata/float32.safetensors", weights,
		checkpoint.WithSolver(adamW()), checkpoint.WithMachine(m.machine), checkpoint.WithMetadata(notes))
	wantError(t, err, `"a", "b"`, `"fc.weight" has shape [2 16]: want [5 16]`, `"fc.bias" has shape [2]: want [5]`,
		"a solver's state", "random state", "float32.safetensors")
	wantEqual(t, "the state", m.state(), before)
	wantEqual(t, "the notes", len(notes), 0)
}

func TestFilesThatDoNotFit(t *testing.T) {
	m, whole := newTrainee(t, 2, adamW()), must(os.ReadFile(sample))
	before := m.state()
	changed := func(old, new string) []byte { return bytes.Replace(whole, []byte(old), []byte(new), 1) }
	for want, data := range map[string][]byte{
		"not a whole safetensors file": whole[:len(whole)-1],
		`version "2"`:                  changed(`checkpoint":"1"`, `checkpoint":"2"`),
		"findconv-random":              changed(`random":"7`, `random":"x`),
		`"fc.bias": it is I32`:         changed(`"fc.bias":{"dtype":"F32"`, `"fc.bias":{"dtype":"I32"`),
		"want I64":                     changed(`"I64"`, `"F64"`),
		`lacks "bn1.running_var"`:      changed(`running_var`, `running_std`),
		"[16 2]: want [2 16]":          changed(`[2,16]`, `[16,2]`),
	} {
		path := newPath(t)
		succeed(t, os.WriteFile(path, data, 0o666))
		wantError(t, checkpoint.Load(path, m.weights, m.withEverything...), want)
		wantEqual(t, "the state", m.state(), before)
	}
	sgd := must(optim.NewSGD(1, optim.WithMomentum(0.9)))
	wantError(t, checkpoint.Load(sample, m.weights, checkpoint.WithSolver(sgd)), `"optimizer.fc.bias.momentum_buffer"`)
	if err := checkpoint.Load(newPath(t), m.weights); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without a file, the error is %v", err)
	}
}

func TestBadArguments(t *testing.T) {
	path, g := newPath(t), gorgonia.NewGraph()
	w := gorgonia.Nodes{filled(g, "w", 1, 2)}
	for _, call := range []func(string, gorgonia.Nodes, ...checkpoint.Option) error{checkpoint.Save, checkpoint.Load} {
		for want, weights := range map[string]gorgonia.Nodes{
			"is empty":            nil,
			"1 of 1 is nil":       {nil},
			"has no name":         {gorgonia.NewVector(g, tensor.Float32, gorgonia.WithShape(2))},
			`"w" is repeated`:     {w[0], filled(g, "w", 1, 3)},
			"want a variable":     {must(gorgonia.Square(w[0]))},
			"want float32":        {gorgonia.NodeFromAny(g, 1, gorgonia.WithName("count"))},
			"kept for the solver": {filled(g, "optimizer.lr", 1, 2)},
		} {
			wantError(t, call(path, weights), want)
		}
		for _, opt := range []checkpoint.Option{
			nil, checkpoint.WithSolver(nil), checkpoint.WithSolver(new(optim.Solver)), checkpoint.WithMachine(nil),
		} {
			wantError(t, call(path, w, opt), "is nil")
		}
	}
	wantError(t, checkpoint.Load(sample, w, checkpoint.WithMetadata(nil)), "metadata is nil")
	wantError(t, checkpoint.Save(path, w, checkpoint.WithMetadata(map[string]string{"findconv-x": ""})), "reserved")
	wantError(t, checkpoint.Save(path, w, checkpoint.WithMetadata(map[string]string{"x": "\xff"})), "UTF-8")
	wantError(t, checkpoint.Save(path, gorgonia.Nodes{variable(g, "unbound", 2)}), `weight "unbound"`)
	wantError(t, checkpoint.Save(filepath.Dir(path), w), "not a regular file")
	wantEqual(t, "the files left", len(must(os.ReadDir(filepath.Dir(path)))), 0)
}
