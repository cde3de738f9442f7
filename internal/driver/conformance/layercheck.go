package conformance

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
)

// CheckLayer is RunLayers for one problem, and stops at its first failure.
func CheckLayer(device driver.Device, p layer.Problem) error {
	for i, first := range fillings(p.Kind) {
		if err := checkLayer(device, p, first, i == 0); err != nil {
			return errors.Wrapf(err, "%v, on %s data", p, first.name)
		}
	}
	return nil
}
