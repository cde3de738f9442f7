// Package onnx runs and fine-tunes convolutional networks in the ONNX format, in pure Go, on a GPU or the CPU.
//
//	model, err := onnx.Open("resnet50.onnx")
//	outputs, err := model.Run(ctx, map[string]tensor.Tensor{"x": x})
//	err = model.Close()
//
// A model file is not trusted: a bad one gives an error, and takes no more than [WithMemoryLimit] allows.
package onnx

import (
	"context"
	"io/fs"
	"slices"
	"sync/atomic"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/importer"
	"github.com/findconv/findconv/internal/onnx/serve"
	"github.com/pkg/errors"
	"gorgonia.org/tensor"
)

// Causes of failure that callers may act on. Match them with errors.Is.
var (
	// ErrUnsupported means that a model is sound, but uses operators or types that this package does not have.
	ErrUnsupported = importer.ErrUnsupported
	// ErrInput means that an input is missing, is not the model's, or has the wrong type or shape.
	ErrInput = errors.New("wrong input")
	// ErrMemoryLimit means that the model, or a run on inputs of this size, needs more than [WithMemoryLimit] allows.
	ErrMemoryLimit = file.ErrTooLarge
	// ErrClosed means that the model was used after Close.
	ErrClosed = serve.ErrClosed
)

// Model is a network with its weights. It is safe for concurrent use.
type Model struct {
	file     atomic.Pointer[file.Model] // nil once closed
	settings settings
	session  *serve.Session

	inputs, outputs []file.Info
	optional        map[string]bool // inputs for which the model has a value
}

// Info describes one of a model's inputs or outputs.
type Info struct {
	Name string
	// Dtype is tensor.Float32 where the model has a 16-bit float.
	Dtype tensor.Dtype
	// Shape has −1 for a free axis. It is nil if the model does not say how many axes there are.
	Shape tensor.Shape
}

// Open reads a model. Weights that it keeps in other files must be in its folder, or below.
// If it has operators that are not supported, the error lists them all.
func Open(name string, opts ...Option) (m *Model, err error) {
	defer bridge.Explain("onnx.Open "+name, &err)
	return open(opts, func(limit int) (*file.Model, error) { return file.Open(name, limit) })
}

// OpenFS is [Open] for a file system, such as one from go:embed.
func OpenFS(fsys fs.FS, name string, opts ...Option) (m *Model, err error) {
	defer bridge.Explain("onnx.OpenFS "+name, &err)
	if fsys == nil {
		return nil, errors.New("the file system is nil")
	}
	return open(opts, func(limit int) (*file.Model, error) { return file.OpenFS(fsys, name, limit) })
}

func open(opts []Option, read func(limit int) (*file.Model, error)) (*Model, error) {
	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	parsed, err := read(s.MemoryLimit)
	if err != nil {
		return nil, err
	}
	if err := importer.Check(parsed); err != nil {
		return nil, err
	}
	m := &Model{settings: s, inputs: parsed.Graph.Inputs, outputs: parsed.Graph.Outputs, optional: map[string]bool{}}
	for _, t := range parsed.Graph.Initializers {
		m.optional[t.Name] = true
	}
	m.file.Store(parsed)
	if m.session, err = serve.New(parsed, s.Config); err != nil {
		return nil, err
	}
	return m, nil
}

// Inputs lists what [Model.Run] must be given.
func (m *Model) Inputs() []Info {
	return describe(slices.DeleteFunc(slices.Clone(m.inputs), func(in file.Info) bool { return m.optional[in.Name] }))
}

// Outputs lists what [Model.Run] returns.
func (m *Model) Outputs() []Info { return describe(m.outputs) }

func describe(infos []file.Info) []Info {
	described := make([]Info, len(infos))
	for i, info := range infos {
		described[i] = Info{Name: info.Name, Dtype: dtypes[info.Type], Shape: slices.Clone(info.Shape)}
	}
	return described
}

// Run computes the outputs, which are the caller's to keep. It does not change the inputs.
//
// The first run on inputs of a new shape also compiles the model for it, which takes about as long again.
func (m *Model) Run(ctx context.Context, inputs map[string]tensor.Tensor) (_ map[string]tensor.Tensor, err error) {
	defer bridge.Explain("onnx.Run", &err)
	given, err := m.readInputs(inputs)
	if err != nil {
		return nil, err
	}
	results, err := m.session.Run(ctx, given, nil)
	if err != nil {
		return nil, err
	}
	outputs := map[string]tensor.Tensor{}
	for _, result := range results {
		if outputs[result.Name], err = toTensor(result); err != nil {
			return nil, errors.WithMessagef(err, "output %q", result.Name)
		}
	}
	return outputs, nil
}

// Close waits for the runs under way, and frees the model's memory. Closing again does nothing.
func (m *Model) Close() error {
	m.session.Close()
	m.file.Store(nil)
	return nil
}
