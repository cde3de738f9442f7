package cpu

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver/conformance"
)

func TestConformance(t *testing.T) {
	for _, solver := range Open().Solvers() {
		for _, typ := range []conv.Type{conv.Float32, conv.Float64} {
			if err := conformance.Run(Open(), solver, conformance.Options{Type: typ, Random: 20, Once: testing.Short()}).Err(); err != nil {
				t.Error(err)
			}
		}
	}
}
