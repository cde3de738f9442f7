package main

import (
	"fmt"
	"io"
	"math"

	"github.com/findconv/findconv/internal/driver"
)

// vendorName returns the name of the solver that is a device's MIOpen or cuDNN, or "". It loads nothing.
func vendorName(device driver.Device) string {
	if v, ok := device.(driver.VendorDevice); ok {
		return v.VendorName()
	}
	return ""
}

// againstVendor returns the vendor's fastest result, and the chosen solver's speed as
// a multiple of that one's. It returns false unless both were timed.
func (m measurement) againstVendor() (best result, ratio float64, ok bool) {
	for _, r := range m.results {
		if r.vendor && (!ok || r.MS < best.MS) {
			best, ok = r, true
		}
	}
	if !ok || m.results[0].Source == "" || best.MS == 0 || m.results[0].MS == 0 {
		return result{}, 0, false
	}
	return best, best.MS / m.results[0].MS, true
}

// standing sums up how the chosen solvers compare with the vendor's best algorithms.
type standing struct {
	passes     int
	sumOfLogs  float64
	worst      result // the vendor's, in the pass of the worst ratio
	worstRatio float64
}

func (s *standing) add(m measurement) {
	best, ratio, ok := m.againstVendor()
	if !ok {
		return
	}
	if s.passes == 0 || ratio < s.worstRatio {
		s.worst, s.worstRatio = best, ratio
	}
	s.passes++
	s.sumOfLogs += math.Log(ratio)
}

// print writes nothing if there was nothing to compare.
func (s standing) print(w io.Writer) error {
	if s.passes == 0 {
		return nil
	}
	_, err := fmt.Fprintf(w, "\nSpeed against the best of %s (passes: %d): geometric mean %.2fx, worst %.2fx (%s %s)\n",
		s.worst.Solver, s.passes, math.Exp(s.sumOfLogs/float64(s.passes)), s.worstRatio,
		plain(s.worst.Name), s.worst.Pass)
	return err
}
