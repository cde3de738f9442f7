package conformance

import (
	"bytes"
	"math"
	"math/rand/v2"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/resample"
	"github.com/pkg/errors"
)

// resamplingShape has a problem's sizes, the most taps in a row, and how far they stray from the diagonal.
type resamplingShape struct{ outer, in, out, inner, taps, reach int }

var resamplingShapes = []resamplingShape{
	{1, 1, 1, 1, 1, 0}, {3, 7, 12, 1, 2, 1}, {5, 9, 4, 3, 4, 2}, {2, 6, 11, 16, 3, 6}, {1, 5, 7, 37, 2, 2},
	{2, 4, 6, 101, 3, 4}, {16, 20, 41, 1, 2, 1}, {37, 33, 18, 1, 5, 3}, {21, 10, 9, 3, 3, 2},
	{2, 130, 5, 2, resample.MaxTaps, 60}, {1, 3, 9, 2051, 2, 3}, {35, 700, 1100, 1, 3, 2},
	{17, 5000, 300, 1, 2, 5000}, {1, 20000, 17001, 1, 3, 9}, {70, 28, 14, 28, 2, 1},
}

// ResamplingProblems returns the suite's problems for resampling, with the Random ones of the options.
// Their tables mix empty rows, copies and sums.
func ResamplingProblems(o Options) (problems []resample.Problem) {
	rng := rand.New(rand.NewPCG(o.Seed, 0))
	add := func(s resamplingShape) {
		rows := make([][]resample.Tap, s.out)
		for i := range rows {
			for range min(rng.IntN(2*s.taps+1), s.taps) {
				index := min(max(i*s.in/s.out+rng.IntN(2*s.reach+1)-s.reach, 0), s.in-1)
				rows[i] = append(rows[i], resample.Tap{Index: index, Weight: float64(rng.IntN(24)-7) / 8})
			}
			if i%3 == 0 && len(rows[i]) > 0 {
				rows[i] = []resample.Tap{{Index: rows[i][0].Index, Weight: 1}}
			}
		}
		table := resample.NewTable(s.in, rows)
		problems = append(problems, resample.Problem{Type: o.Type, Outer: s.outer, Inner: s.inner, Table: table})
	}
	for _, s := range resamplingShapes {
		add(s)
	}
	for range o.Random {
		size := func(most int) int { return 1 + rng.IntN(1+rng.IntN(most)) }
		add(resamplingShape{size(70), size(90), size(90), size(40), size(8), size(20)})
	}
	return problems
}

func runResampling(device driver.Device, o Options) (report Report) {
	for _, p := range ResamplingProblems(o) {
		if !o.skips(float64(max(p.InLen(), p.OutLen()))) {
			report.add(CheckResampling(device, p))
		}
	}
	return report
}

// CheckResampling checks a device's resampling kernel on one problem.
func CheckResampling(device driver.Device, p resample.Problem) error {
	x := encode(p.Type, conv.SeededSlice[float64](1, p.InLen()))
	if err := checkResampling(device, p, x); err != nil {
		return errors.Wrapf(err, "%v, on plain data", p)
	}
	// These must reach only the outputs whose rows name them. The last is a signalling NaN, which only a copy keeps.
	specials := encode(p.Type, []float64{math.Copysign(0, -1), math.Inf(1), math.NaN(), math.Inf(-1)})
	size := p.Type.Size()
	specials[3*size] = 1
	for i := 0; i < p.InLen(); i += 5 {
		copy(x[i*size:], specials[i%4*size:][:size])
	}
	return errors.Wrapf(checkResampling(device, p, x), "%v, on special data", p)
}

func checkResampling(device driver.Device, p resample.Problem, x []byte) error {
	plan, err := device.Windows().PrepareResampling(p)
	if err != nil {
		return err
	}
	h, err := newHarness(device)
	if err != nil {
		return err
	}
	defer h.close()
	size := p.Type.Size()
	y := poisoned(p.OutLen() * size)
	result := h.result(y, p.Type)
	args := driver.WindowArgs{
		Inputs:  []driver.Buffer{h.operand("x", x, p.Type).Buffer, h.operand("the table", plan.Table(), p.Type).Buffer},
		Outputs: []driver.Buffer{result.Buffer},
	}
	if err := h.run(func() error { return plan.Run(h.stream, args) }, result, y); err != nil {
		return err
	}
	for i := range p.OutLen() {
		outer, row := i/p.Inner/p.Table.Out(), p.Table.Row(i/p.Inner%p.Table.Out())
		if len(row) != 1 || row[0].Weight != 1 {
			continue
		}
		source := (outer*p.Table.In()+row[0].Index)*p.Inner + i%p.Inner
		if !bytes.Equal(y[i*size:][:size], x[source*size:][:size]) {
			return errors.Errorf("element %d is not a copy of element %d", i, source)
		}
	}
	want := resample.Reference(p, decode(p.Type, x))
	return compareFinite(decode(p.Type, y), want, conv.Tolerance(p.Type, conv.Exact))
}
