package gpu

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/expression"
)

// Expressions returns the device's back end for package expr.
func (d *Device) Expressions() driver.Expressions { return expression.New(d) }
