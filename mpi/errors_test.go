//go:build mpi

package mpi_test

import (
	"errors"
	"testing"

	"github.com/findconv/findconv/mpi"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

type solverFunc func() error

func (f solverFunc) Step([]gorgonia.ValueGrad) error { return f() }

func TestAllProcessesAreToldWhatIsWrong(t *testing.T) {
	weight := func(name string, dtype tensor.Dtype, shape ...int) *gorgonia.Node {
		n := filled(gorgonia.NewGraph(), name, dtype, 0, shape...)
		gorgonia.WithGrad(random(dtype, 1, 0, shape...))(n)
		return n
	}
	type call func(*mpi.World) error
	broadcast := func(weights ...*gorgonia.Node) call {
		return func(world *mpi.World) error { return world.Broadcast(weights) }
	}
	stepWith := func(inner solverFunc, weights ...*gorgonia.Node) call {
		return func(world *mpi.World) error { return world.Solver(inner).Step(gorgonia.NodesToValueGrads(weights)) }
	}
	step := func(weights ...*gorgonia.Node) call { return stepWith(func() error { return nil }, weights...) }
	w := weight("w", tensor.Float32, 2, 3)

	for name, c := range map[string]struct {
		calls [2]call // by rank
		want  string
	}{
		"name": {[2]call{broadcast(w), broadcast(weight("v", tensor.Float32, 2, 3))},
			`"w" float32 [2 3] in process 0, which has 1, and "v" float32 [2 3] in process 1`},
		"shape": {[2]call{step(w), step(weight("w", tensor.Float32, 3, 2))}, `"w" float32 [3 2] in process 1`},
		"type":  {[2]call{step(w), step(weight("w", tensor.Float64, 2, 3))}, `"w" float64 [2 3] in process 1`},
		"count": {[2]call{broadcast(w), broadcast(w, weight("v", tensor.Float32, 2))},
			`tensor 2 is missing in process 0, which has 1, and "v" float32 [2] in process 1, which has 2`},
		"nil":      {[2]call{broadcast(nil), broadcast(w)}, "weight 1 of 1 is nil"},
		"gradient": {[2]call{step(w), step(filled(gorgonia.NewGraph(), "w", tensor.Float32, 0, 2, 3))}, "no gradient"},
		"inner":    {[2]call{step(w), stepWith(func() error { return errors.New("it is full") }, w)}, "it is full"},
		"panic":    {[2]call{step(w), stepWith(func() error { return *(*error)(nil) }, w)}, "nil pointer"},
		"closed":   {[2]call{step(w), (*mpi.World).Close}, "process 0 called Step, and process 1 called Close"},
	} {
		t.Run(name, func(t *testing.T) {
			inTwoProcesses(t, func(world *mpi.World) {
				wantError(t, c.calls[world.Rank()](world), c.want)
				if world.Rank() == 0 { // alone, so that a call which went on to MPI would hang
					wantError(t, world.Broadcast(gorgonia.Nodes{w}), "out of step", c.want)
				}
				_, err := mpi.Init()
				wantError(t, err, "only once")
			})
		})
	}
}
