package findconv_test

import (
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"gorgonia.org/tensor"
)

// resetPeak returns garbage to the system, and starts Linux's record of peak memory anew.
func resetPeak(b *testing.B) {
	for range 3 { // a graph's memory outlives it by a finalizer and a cleanup
		debug.FreeOSMemory()
		time.Sleep(10 * time.Millisecond)
	}
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Skip("needs Linux's record of peak memory: ", err)
	}
}

// peakBytes returns the most resident memory that the whole process has had since resetPeak.
func peakBytes(b *testing.B) float64 {
	status, err := os.ReadFile("/proc/self/status")
	require(b, err)
	kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require(b, err)
	return kilobytes * 1024
}

// tensorBytes returns the size of x, w and y with their gradients.
func tensorBytes(m *graphtest.Model) (bytes float64) {
	for _, result := range m.Results() {
		bytes += 2 * float64(result.MemSize())
	}
	return bytes
}

// BenchmarkLarge trains on tensors of gigabytes from a cold cache, and fails if the results are wrong.
func BenchmarkLarge(b *testing.B) {
	for _, c := range cases.Large() {
		b.Run(c.Name, func(b *testing.B) {
			resetPeak(b)
			m := onFindconv(b, c.Layer)
			s := newStopwatch(b, m, true)
			for b.Loop() {
				s.turn(b)
			}
			b.ReportMetric(s.median()*1e9, "ns/op")
			b.ReportMetric(peakBytes(b)/tensorBytes(m), "peak/tensors")
			for i, want := range []cases.Digest{c.Want.Y, c.Want.DX, c.Want.DW} {
				got := m.Results()[i].(*tensor.Dense)
				require(b, cases.Verify(want, got.Shape(), got.Float32s(), 1e-4))
			}
		})
	}
}

// BenchmarkTenfoldBatch reports how a training step's time grows from the suite's
// batch to ten times that, and the process's memory beyond the tensors there.
func BenchmarkTenfoldBatch(b *testing.B) {
	for _, c := range cases.Suite() {
		b.Run(c.Name, func(b *testing.B) {
			resetPeak(b)
			tenfold := c.Layer
			tenfold.X = slices.Concat([]int{10 * c.X[0]}, c.X[1:])
			small, large := onFindconv(b, c.Layer), onFindconv(b, tenfold)
			once, tenTimes := newStopwatch(b, small, true), newStopwatch(b, large, true)
			for b.Loop() {
				once.turn(b)
				tenTimes.turn(b)
			}
			b.ReportMetric(tenTimes.median()*1e9, "ns/op")
			b.ReportMetric(tenTimes.median()/once.median(), "x-time")
			b.ReportMetric((peakBytes(b)-tensorBytes(small)-tensorBytes(large))/1e6, "MB-beyond-tensors")
		})
	}
}
