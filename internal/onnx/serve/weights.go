package serve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/importer"
	"github.com/findconv/findconv/internal/schedule"
)

// weights holds each constant once, for as long as any program uses it.
type weights struct {
	filters engine.Filters

	mu        sync.Mutex
	constants map[any]*constant // by *file.Tensor, or by the digest of how it is computed
}

type constant struct {
	key      any
	memory   driver.Buffer
	variable *engine.Variable
	users    int
	// sources keeps alive the tensors whose addresses are in the digest.
	sources []*file.Tensor
}

func newWeights() *weights { return &weights{constants: map[any]*constant{}} }

// hold returns the constant with a key, having counted one more user.
// If there is none, it adds the given one, which may be nil.
func (w *weights) hold(key any, fresh *constant) *constant {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.constants[key] == nil && fresh != nil {
		fresh.key, fresh.variable, w.constants[key] = key, engine.NewVariable(fresh.memory), fresh
	}
	c := w.constants[key]
	if c != nil {
		c.users++
	}
	return c
}

func (w *weights) tensor(t *file.Tensor) *constant { return w.hold(t, &constant{memory: t.Data}) }

// fold returns a frozen value, which it computes unless another shape's program has the same.
func (w *weights) fold(
	ctx context.Context, g *importer.Graph, v *ir.Value, host driver.Device, limit int,
) (*constant, error) {
	fresh := new(constant)
	args := engine.Args{Inputs: make([]engine.Tensor, len(g.Inputs))}
	digests := map[*ir.Value][sha256.Size]byte{}
	var digest func(v *ir.Value) [sha256.Size]byte
	digest = func(v *ir.Value) [sha256.Size]byte {
		if known, ok := digests[v]; ok {
			return known
		}
		text := fmt.Append(nil, v.Kind, v.Type, v.Shape, v.Number, v.Op, v.Reduction, v.Views, v.Work)
		if r, ok := v.Work.(engine.Resample); ok {
			text = fmt.Append(text, r.Problem.Table.Digest())
		}
		if v.Kind == ir.Input {
			t := g.Inputs[v.Index].Tensor
			text, fresh.sources = fmt.Appendf(text, "%p", t), append(fresh.sources, t)
			args.Inputs[v.Index] = engine.NewVariable(t.Data)
		}
		for _, in := range v.Inputs {
			text = fmt.Append(text, digest(in))
		}
		digests[v] = sha256.Sum256(text)
		return digests[v]
	}
	key := digest(v)
	if c := w.hold(key, nil); c != nil {
		return c, nil
	}

	program, err := schedule.Compile([]*ir.Value{v}, schedule.Options{})
	if err != nil {
		return nil, err
	}
	if err := checkMemory(program, limit); err != nil {
		return nil, err
	}
	runner, result := engine.Runner{Queue: new(engine.Queue)}, new(engine.Array)
	defer runner.Release(program)
	args.Outputs = []engine.Tensor{result}
	if err := runner.Run(ctx, host, program, args); err != nil {
		return nil, err
	}
	fresh.memory = result.HostMemory()
	return w.hold(key, fresh), nil
}

func (w *weights) release(held []*constant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range held {
		c.users--
		if c.users == 0 {
			w.drop(c)
		}
	}
}

func (w *weights) drop(c *constant) {
	c.variable.Overwrite() // which frees a GPU's copy
	w.filters.Forget(cpu.Open(), c.memory)
	delete(w.constants, c.key)
}

func (w *weights) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.constants {
		w.drop(c)
	}
}
