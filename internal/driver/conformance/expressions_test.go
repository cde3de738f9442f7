package conformance_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/expr"
)

// referenceBackEnd runs float32 kernels with expr.Reference, after a change that may spoil them.
type referenceBackEnd func(k *expr.Kernel)

func (spoil referenceBackEnd) Prepare(kernels ...expr.Kernel) (plans []driver.ExpressionPlan, err error) {
	for _, k := range kernels {
		if err := k.Check(); err != nil {
			return nil, err
		}
		k = k.Simplify()
		k.Code = append([]expr.Instruction(nil), k.Code...)
		spoil(&k)
		plans = append(plans, referencePlan{k})
	}
	return plans, nil
}

type referencePlan struct{ expr.Kernel }

func (referencePlan) Workspace() int { return 0 }

func (p referencePlan) Run(_ driver.Stream, args driver.ExpressionArgs) error {
	outputs := widen(args.Outputs)
	expr.Reference(p.Kernel, widen(args.Inputs), outputs, args.Scalars, args.Keys)
	for i, values := range outputs {
		for j, v := range values {
			driver.Elements[float32](args.Outputs[i])[j] = float32(v)
		}
	}
	return nil
}

func widen(buffers []driver.Buffer) [][]float64 {
	wide := make([][]float64, len(buffers))
	for i, b := range buffers {
		for _, v := range driver.Elements[float32](b) {
			wide[i] = append(wide[i], float64(v))
		}
	}
	return wide
}

func TestExpressionSuiteTellsRightFromWrong(t *testing.T) {
	run := func(spoil referenceBackEnd) error {
		options := conformance.Options{Type: conv.Float32, Random: 10, MaxFLOP: 6000, Once: true}
		return conformance.RunExpressions(cpu.Open(), spoil, options).Err()
	}
	if err := run(func(*expr.Kernel) {}); err != nil {
		t.Error(err)
	}
	for right, wrong := range map[expr.Op]expr.Op{expr.Less: expr.LessEqual, expr.Expm1: expr.Exp} {
		err := run(func(k *expr.Kernel) {
			for i := range k.Code {
				if k.Code[i].Op == right {
					k.Code[i].Op = wrong
				}
			}
		})
		if err == nil {
			t.Errorf("%v passes for %v", wrong, right)
		}
	}
}
