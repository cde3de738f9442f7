package gpu

import (
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/gpu/expression"
	"github.com/pkg/errors"
)

// Expressions returns the device's back end for package expr. No search ever verifies its kernels,
// so a trial kernel is checked against the reference before a process first uses an element type.
func (d *Device) Expressions() driver.Expressions { return triedExpressions{d} }

type triedExpressions struct{ *Device }

func (d triedExpressions) Prepare(kernels ...expr.Kernel) ([]driver.ExpressionPlan, error) {
	all := slices.Clip(kernels) // trials join the others, to share their modules
	for _, t := range []conv.Type{conv.Float32, conv.Float64} {
		if !d.passed[t].Load() && slices.ContainsFunc(kernels, func(k expr.Kernel) bool { return k.Type == t }) {
			all = append(all, expression.Trial(t))
		}
	}
	plans, err := expression.New(d.Device).Prepare(all...)
	if err != nil {
		return nil, err
	}
	for i := len(kernels); i < len(all); i++ {
		if err := expression.CheckTrial(d.Device, all[i].Type, plans[i]); err != nil {
			return nil, errors.Wrapf(err, "checking an expression kernel on %s", d.info.Name)
		}
		d.passed[all[i].Type].Store(true)
	}
	return plans[:len(kernels)], nil
}
