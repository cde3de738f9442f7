package layers_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver/conformance"
)

func TestConformance(t *testing.T) {
	for _, typ := range []conv.Type{conv.Float32, conv.Float64} {
		for _, err := range conformance.RunLayers(cpu.Open(), conformance.Options{Type: typ, Random: 5, Once: true}).Failures {
			t.Error(err)
		}
	}
}
