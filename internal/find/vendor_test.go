package find

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

func (d *fakeDevice) VendorName() string { return "library" }

func (d *fakeDevice) VendorSolver() driver.Solver {
	vendorLoads.Lock()
	defer vendorLoads.Unlock()
	d.loads++
	if d.vendor == nil {
		return nil
	}
	return d.vendor
}

// withVendor is a GPU with a library whose algorithms b and c beat every other solver.
func withVendor() *fakeDevice {
	d := newFake()
	d.info.Host, d.info.SlowCompiler = false, true
	d.vendor = &fakeSolver{
		device: d, info: driver.SolverInfo{Name: "library", Number: 50, Version: 1, Vendor: true},
		cost: ms, takes: 5 * ms, tunings: map[driver.Params]time.Duration{"a": 8 * ms, "b": ms, "c": 3 * ms / 2},
	}
	return d
}

var hybrid = Request{Mode: findmode.Hybrid}

func TestOnlyAFullSearchLoadsTheVendorsLibrary(t *testing.T) {
	for name, c := range map[string]struct {
		Request
		only, want string
	}{
		"default":       {want: "steady search"},
		"FAST":          {Request: Request{Mode: findmode.Fast}, want: "hopeful heuristic"},
		"deterministic": {Request: Request{Mode: findmode.Hybrid, Deterministic: true}, want: "hopeful search"},
		"excluded":      {Request: Request{Mode: findmode.Hybrid, Exclude: []string{"library"}}, want: "static search"},
		"another named": {Request: hybrid, only: "steady", want: "steady search"},
		"HYBRID":        {Request: hybrid, want: "library/b search"},
		"NORMAL":        {Request: Request{Mode: findmode.Normal}, want: "library/b search"},
		"tuning":        {Request: Request{Tune: true}, want: "library/b search"},
		"named":         {only: "library", want: "library/b search"},
	} {
		d := withVendor()
		expect(t, name, summary(mustFind(t, d.finder(t.TempDir(), onlyVar, c.only), d, c.Request).Outcome), c.want)
		expect(t, name+": loaded", d.loads > 0, strings.HasPrefix(c.want, "library"))
	}
}

func TestAVendorsStoredWinServesInEveryMode(t *testing.T) {
	d, dir := withVendor(), t.TempDir()
	mustFind(t, d.finder(dir), d, hybrid)
	for _, mode := range []findmode.Mode{
		findmode.Fast, findmode.Hybrid, findmode.DynamicHybrid, findmode.TrustVerify, findmode.TrustVerifyFull,
	} {
		expect(t, mode.String(), summary(mustFind(t, d.finder(dir), d, Request{Mode: mode}).Outcome), "library/b db")
	}
}

func TestAVendorsStoredLossLeavesItAlone(t *testing.T) {
	d, dir := withVendor(), t.TempDir()
	d.vendor.tunings = nil
	mustFind(t, d.finder(dir), d, hybrid)
	d.loads = 0
	expect(t, "choice", summary(mustFind(t, d.finder(dir), d, Request{}).Outcome), "static db")
	expect(t, "loads", d.loads, 0)
	d.vendor.hook = func(method string) error {
		t.Error("the library was asked for", method)
		return nil
	}
	expect(t, "under HYBRID", summary(mustFind(t, d.finder(dir), d, hybrid).Outcome), "static db")
}

func TestAVendorsWinIsAMissOnceItCannotRun(t *testing.T) {
	none := 0
	for name, change := range map[string]func(d *fakeDevice, r *Request){
		"uninstalled":    func(d *fakeDevice, _ *Request) { d.vendor = nil },
		"upgraded":       func(d *fakeDevice, _ *Request) { d.vendor.info.Version++ },
		"no longer has":  func(d *fakeDevice, _ *Request) { delete(d.vendor.tunings, "b") },
		"over the limit": func(d *fakeDevice, r *Request) { d.vendor.workspace, r.WorkspaceLimit = 8, &none },
		"fails":          func(d *fakeDevice, _ *Request) { d.vendor.hook = failing("Prepare") },
	} {
		for mode, want := range map[findmode.Mode]string{
			findmode.Fast: "hopeful heuristic", findmode.DynamicHybrid: "steady search",
		} {
			d, dir, r := withVendor(), t.TempDir(), Request{Mode: mode}
			mustFind(t, d.finder(dir), d, hybrid)
			change(d, &r)
			expect(t, name, summary(mustFind(t, d.finder(dir), d, r).Outcome), want)
		}
	}
}

func TestAVendorsWinSaysNothingOfANearbySize(t *testing.T) {
	d := withVendor()
	f := d.finder(t.TempDir(), onlyVar, "library")
	for _, batch := range []int{2, 3} {
		p := problemOf(conv.Layer{X: []int{batch, 2, 6, 6}, W: []int{2, 2, 3, 3}, Groups: 1}, conv.Forward)
		expect(t, "choice", summary(mustFind(t, f, d, Request{Problem: p}).Outcome), "library/b search")
	}
}

func TestAnEstimateNeverPrefersAVendor(t *testing.T) {
	d := withVendor()
	d.vendor.cost = 0
	c := mustFind(t, d.finder(t.TempDir(), onlyVar, "library;naive"), d, Request{Mode: findmode.Fast})
	expect(t, "choice", summary(c.Outcome), "naive heuristic")
}

func failing(method string) func(string) error {
	return func(called string) error {
		if called == method {
			return errors.New("refused")
		}
		return nil
	}
}

func TestAVendorsFaultsAreQuiet(t *testing.T) {
	wrong := func(result []float32) { result[0] += 10 }
	inB := func(spoil func(result []float32)) func([]float32, driver.Args, driver.Params) {
		return func(result []float32, _ driver.Args, params driver.Params) {
			if params == "b" {
				spoil(result)
			}
		}
	}
	for name, c := range map[string]struct {
		hook  func(string) error
		spoil func([]float32, driver.Args, driver.Params)
		want  string
	}{
		"no plan":   {hook: failing("Prepare"), want: "static search"},
		"no run":    {hook: failing("Run"), want: "static search"},
		"all wrong": {spoil: func(r []float32, _ driver.Args, _ driver.Params) { wrong(r) }, want: "static search"},
		"one wrong": {spoil: inB(wrong), want: "library/c search"},
		"one spreads a NaN": {want: "library/c search", spoil: inB(func(result []float32) {
			for _, v := range result {
				result[0] += 0 * v
			}
		})},
	} {
		d, log := withVendor(), captureLog(t)
		d.info.Name = name // each device has one warning
		d.vendor.hook, d.vendor.spoil = c.hook, c.spoil
		expect(t, name, summary(mustFind(t, d.finder(t.TempDir()), d, hybrid).Outcome), c.want)
		if strings.Contains(log.String(), slog.LevelWarn.String()) {
			t.Errorf("%s: %s", name, log)
		}
	}
}

func TestASlowVendorSpendsNoneOfOurSolversBudget(t *testing.T) {
	d := withVendor()
	d.vendor.takes = time.Second
	expect(t, "choice", summary(mustFind(t, d.finder(t.TempDir()), d, hybrid).Outcome), "static search")
	expect(t, "ran", d.ran(), "hopeful library static steady")
}

// vendorLoads guards the counts of loads, since layers may be found at once.
var vendorLoads sync.Mutex
