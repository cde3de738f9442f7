package find

import (
	"testing"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/findconv/findconv/internal/testkit/cases"
)

func TestHugeProblemIsTimedOnAPart(t *testing.T) {
	d := newFake()
	const batch = 1 << 26
	c := mustFind(t, d.finder(t.TempDir()), d, Request{Problem: sized(batch, 6, 6)})
	expect(t, "solver", c.Solver, "steady")
	expect(t, "time of the whole, in steps of the batch", (c.Time + ms/2).Truncate(batch*ms), 3*batch*ms)
	if d.peak > 1<<20 {
		t.Errorf("took %d bytes", d.peak)
	}
}

func TestASurprisingWinnerIsRemeasuredOnALargerPart(t *testing.T) {
	d, p := newFake(), sized(64, 6, 6)
	steady := d.solver("steady")
	steady.takes, steady.fasterUpTo = 5*ms, Part(d.info, d.solver("hopeful"), p).N
	for budget, want := range map[time.Duration]string{time.Second: "hopeful", 100 * ms: "steady"} {
		expect(t, "solver", mustFind(t, d.finder(t.TempDir()), d, Request{Problem: p, Budget: budget}).Solver, want)
	}
}

func TestTheWinnerIsKeptIfRemeasuringRunsOutOfTime(t *testing.T) {
	for budget := 100 * ms; budget <= 250*ms; budget += 10 * ms {
		d, p := newFake(), sized(64, 6, 6)
		hopeful, steady := d.solver("hopeful"), d.solver("steady")
		hopeful.takes, hopeful.fasterUpTo = 8*ms, Part(d.info, hopeful, p).N
		steady.takes, steady.fasterUpTo = 3*ms, hopeful.fasterUpTo
		expect(t, "solver", mustFind(t, d.finder(t.TempDir()), d, Request{Problem: p, Budget: budget}).Solver, "steady")
	}
}

func TestPartsKeepToTheLimits(t *testing.T) {
	layers := []conv.Layer{
		cases.Large()[0].Layer,
		{X: []int{1, 1, 1 << 33}, W: []int{1, 1, 5}, Stride: []int{3}, Groups: 1},
		{X: []int{1, 1 << 15, 1, 1}, W: []int{1 << 15, 1 << 15, 1, 1}, Groups: 1},
		{X: []int{1, 1 << 24, 7, 7}, W: []int{1 << 24, 1, 3, 3}, Groups: 1 << 24},
		{X: []int{64, 64, 512, 512}, W: []int{64, 8, 4, 4}, Stride: []int{2, 2}, Groups: 1, Transposed: true},
	}
	d := newFake()
	instant := d.add("instant", 0, 0)
	for _, l := range layers {
		for _, pass := range conv.Passes {
			p := problemOf(l, pass)
			part := Part(d.info, instant, p)
			if bytes := testbench.ForConv(part).Bytes(); bytes > 40<<20 || bytes < 4<<20 {
				t.Errorf("the part of %v is %v, of %d bytes", p, part, bytes)
			}
			if part.Filter != p.Filter || part.Stride != p.Stride || part.C%part.Groups+part.K%part.Groups != 0 {
				t.Errorf("the part of %v is %v, another kind of layer", p, part)
			}
		}
	}
}

func TestPartIsOneThatEverySolverTakes(t *testing.T) {
	d := newFake()
	d.solver("steady").applies = func(p conv.Problem) bool { return p.N%8 == 0 }
	c := mustFind(t, d.finder(t.TempDir()), d, Request{Problem: sized(64, 6, 6), Budget: time.Second})
	expect(t, "solver", c.Solver, "steady")
}

func TestSettingsCutToTheSizeAreTunedAndUsed(t *testing.T) {
	d, dir, p := newFake(), t.TempDir(), sized(32, 6, 6)
	d.solver("steady").tunableFrom = p.N
	for _, r := range []Request{{Problem: p, Tune: true}, {Problem: p, Mode: findmode.Normal}} {
		expect(t, "choice", summary(mustFind(t, d.finder(dir, onlyVar, "steady"), d, r).Outcome),
			"steady/tile=4 search")
	}
	expect(t, "on the part, ran", d.ran(), "steady")
}

// The rival is estimated only a little slower, and is faster only while the part fits the caches.
func TestAMemoryBoundWinnerIsRemeasuredOutsideTheCaches(t *testing.T) {
	d := newFake()
	p := problemOf(conv.Layer{X: []int{64, 2, 18, 18}, W: []int{2, 2, 1, 1}, Groups: 1}, conv.Forward)
	steady := d.solver("steady")
	steady.cost, steady.takes, steady.fasterUpTo = 11*ms/10, 5*ms, Part(d.info, d.solver("hopeful"), p).N
	c := mustFind(t, d.finder(t.TempDir()), d, Request{Problem: p, Budget: time.Second})
	expect(t, "solver", c.Solver, "hopeful")
}

func TestALongerPartHasMoreBytesUpToALimit(t *testing.T) {
	for threads, want := range map[int]int{1: 48 << 20, 2: 72 << 20, 64: 72 << 20} {
		limits := limitsOn(driver.DeviceInfo{Host: true, Threads: threads})
		expect(t, "bytes", limits.lengthened(remeasureLength).bytes, want)
	}
}

func TestASlowStartDoesNotCostTheFirstSolverItsWin(t *testing.T) {
	d, runs := newFake(), 0
	hopeful := d.solver("hopeful")
	hopeful.takes = 6 * ms
	hopeful.hook = func(method string) error {
		if method == "Run" {
			runs++
		}
		if runs == 2 {
			hopeful.takes = 2 * ms
		}
		return nil
	}
	expect(t, "solver", mustFind(t, d.finder(t.TempDir()), d, Request{}).Solver, "hopeful")
}
