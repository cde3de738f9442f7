package nn

import (
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/schedule"
)

type variant struct{ training, withSaved bool }

// Program returns the function alone as a program, whose inputs are those of its Body.
// Its first output is the result. If withSaved is set, the second is the saved value.
func (f *Function) Program(training, withSaved bool) (*engine.Program, error) {
	key := variant{training, withSaved}
	if program, ok := f.programs.Load(key); ok {
		return program.(*engine.Program), nil
	}
	// Compiling adds to a graph, so it gets a copy.
	body, g := f.Body(training), new(ir.Graph)
	outputs := []*ir.Value{body.Result}
	if withSaved {
		outputs = append(outputs, body.Saved)
	}
	compiled, err := schedule.Compile(g.Rewrite(outputs, nil), schedule.Options{})
	if err != nil {
		return nil, err
	}
	program, _ := f.programs.LoadOrStore(key, compiled)
	return program.(*engine.Program), nil
}
