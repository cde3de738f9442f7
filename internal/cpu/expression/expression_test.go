package expression_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/expression"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver/conformance"
)

var types = []conv.Type{conv.Float32, conv.Float64}

func TestConformance(t *testing.T) {
	for _, isa := range simd.Available() {
		t.Run(isa.Name, func(t *testing.T) {
			o := conformance.Options{Random: 150}
			if testing.Short() {
				o = conformance.Options{Random: 20, MaxFLOP: 10000, Once: true}
			}
			for _, o.Type = range types {
				for _, err := range conformance.RunExpressions(cpu.Open(), expression.New(isa), o).Failures {
					t.Error(err)
				}
			}
		})
	}
}
