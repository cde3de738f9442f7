//go:build linux && cgo

package rocm_test

import (
	"testing"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/pkg/errors"
)

func TestUnderHIP7AnErrorThatLastsIsALostDevice(t *testing.T) {
	const invalidValue, invalidKernelFile, invalidSource = 1, 218, 300
	for _, status := range []int{invalidValue, invalidKernelFile, invalidSource} {
		d := gputest.NewDouble(t, gputest.Options{Version: [3]int{7, 2, 0}, LostStatus: status})
		device := d.Device(0)
		s := naive(device.Solvers())

		// A refused copy gives the first of these too, and the GPU still works.
		d.Inject(gputest.Fault{Site: gputest.FailedCopy, Times: 1})
		err := conformance.Check(device, s, tiny, s.Params(tiny)[0])
		if err == nil || errors.Is(err, driver.ErrDeviceLost) {
			t.Errorf("a refused copy gave %v", err)
		}

		d.Inject(gputest.Fault{Site: gputest.LostDevice})
		if err := conformance.Check(device, s, tiny, s.Params(tiny)[0]); !errors.Is(err, driver.ErrDeviceLost) {
			t.Errorf("a fault with status %d gave %v", status, err)
		}
	}
}

func TestAnIntegratedGPUIsKnownUnderACardsName(t *testing.T) {
	for _, major := range []int{5, 7} {
		d := gputest.NewDouble(t, gputest.Options{
			Version: [3]int{major, 2, 0}, Targets: []string{gputest.Wave32, gputest.Wave32}, Integrated: []int{1},
		})
		card, integrated := d.Device(0).Info(), d.Device(1).Info()
		if card.HostBandwidth != 0 || integrated.HostBandwidth == 0 {
			t.Errorf("under HIP %d the card is %+v, and the integrated GPU %+v", major, card, integrated)
		}
	}
}
