package engine_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/gemm"
)

// described is a device that can only be estimated.
type described struct {
	driver.Device
	info driver.DeviceInfo
}

func (d described) Info() driver.DeviceInfo { return d.info }

func TestASmallGPUBeatsTheCPUOnlyWhereItIsStrong(t *testing.T) {
	product := func(element conv.Type) *engine.Program {
		g := gemm.Geometry{Type: element, M: 2048, N: 2048, K: 2048, Batch: 1}
		return program(step(engine.Product{Geometry: g}, output(0), input(0), input(1)))
	}
	large := engine.Location{Space: engine.Temporary, Size: 64 << 20}
	sum := program(add(large, large, large))

	processor := described{info: driver.DeviceInfo{Host: true, Threads: 8}}
	card := described{info: driver.DeviceInfo{Threads: 8, DoubleCost: 2}}
	integrated := described{info: driver.DeviceInfo{Threads: 8, DoubleCost: 32, HostBandwidth: 35e9}}
	for _, c := range []struct {
		name           string
		program        *engine.Program
		integratedWins bool
	}{
		{"a float32 product", product(conv.Float32), true},
		{"a float64 product", product(conv.Float64), false},
		{"a sum", sum, false},
	} {
		seconds := c.program.Seconds
		onCPU, onCard, onIntegrated := seconds(processor), seconds(card), seconds(integrated)
		if onCard >= onCPU || (onIntegrated < onCPU) != c.integratedWins {
			t.Errorf("%s takes %g s on the CPU, %g on a card and %g on an integrated GPU",
				c.name, onCPU, onCard, onIntegrated)
		}
	}
}
