package schedule

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// At some length the chain is cut at y, which is then stored, although the last sum's kernel was built to compute it.
func TestAMergedKernelFollowsAValueThatWasStoredLate(t *testing.T) {
	for length := range expr.MaxCode {
		g, shape := new(ir.Graph), []int{256, 256}
		a, b := g.Input(0, conv.Float32, shape), g.Input(1, conv.Float32, shape)
		first := b.Reduce(expr.Sum, 0)
		y := a.Map(expr.Abs).Map(expr.Sqrt).Map(expr.Neg).Map(expr.Floor)
		chain := y
		for range length {
			chain = chain.Map(expr.Sin)
		}
		outputs := []*ir.Value{first, chain.Reduce(expr.Sum, 1), y.Mul(b).Reduce(expr.Sum, 0)}

		c := &compiler{Options: Options{ForGPU: true}, outputs: outputs}
		for _, pass := range passes {
			if err := pass.run(c); err != nil {
				t.Fatal(err)
			}
		}
		var written []*buffer
		for _, task := range c.tasks {
			for _, read := range task.reads {
				if read.space == engine.Temporary && !slices.Contains(written, read) {
					t.Fatalf("with a chain of %d, a kernel reads %v before it is written:\n%v", length, read, c)
				}
			}
			written = append(written, task.writes...)
		}
	}
}
