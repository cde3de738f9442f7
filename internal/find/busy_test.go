package find

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
)

func (d *fakeDevice) WatchLoad() driver.LoadWatch { return d }
func (d *fakeDevice) Sample()                     {}
func (d *fakeDevice) Busy() bool                  { return d.busy }

// load makes the device busy or idle. Under load the best solver is timed as the worst.
func (d *fakeDevice) load(busy bool) {
	d.busy, d.solver("steady").takes = busy, 3*ms
	if busy {
		d.solver("steady").takes = 9 * ms
	}
}

func TestAWinnerTimedUnderLoadIsMeasuredAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dir := newFake(), t.TempDir()
		check := func(when string, f *Finder, r Request, want string) {
			t.Helper()
			expect(t, when, summary(mustFind(t, f, d, r).Outcome), want)
		}
		d.load(true)
		first := d.finder(dir)
		check("under load", first, Request{}, "hopeful search")
		d.load(false)
		check("straight after", d.finder(dir), Request{}, "hopeful db")

		time.Sleep(busyLifetimes[0])
		check("in the same process", first, Request{}, "hopeful search")
		check("under FAST", d.finder(dir), Request{Mode: findmode.Fast}, "hopeful db")
		check("later", d.finder(dir), Request{}, "steady search")
		time.Sleep(1000 * time.Hour)
		check("from then on", d.finder(dir), Request{}, "steady db")
	})
}

func TestAnExpiredRecordDoesNotAnswerForANearbySize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dir := newFake(), t.TempDir()
		d.load(true)
		mustFind(t, d.finder(dir), d, Request{})
		d.load(false)
		time.Sleep(busyLifetimes[0])
		c := mustFind(t, d.finder(dir), d, Request{Problem: sized(1, 7, 7)})
		expect(t, "choice", summary(c.Outcome), "steady search")
	})
}

func TestAMachineThatIsAlwaysBusyStopsSearching(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dir := newFake(), t.TempDir()
		d.load(true)
		source := func() string { return mustFind(t, d.finder(dir), d, Request{}).Source }
		for _, minutes := range []time.Duration{15, 120, 1440} {
			expect(t, "once expired", source(), FromSearch)
			mustFind(t, d.finder(dir), d, Request{Mode: findmode.Normal}) // which uses up no lifetime
			time.Sleep(minutes*time.Minute - time.Second)
			expect(t, "just before", source(), FromDB)
			time.Sleep(time.Second)
		}
		expect(t, "the last time", source(), FromSearch)
		time.Sleep(10000 * time.Hour)
		expect(t, "from then on", source(), FromDB)
	})
}

func TestANarrowerSearchKeepsAnExpiredWinnerThatIsStillAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dir := newFake(), t.TempDir()
		d.load(true)
		mustFind(t, d.finder(dir), d, Request{Mode: findmode.Hybrid})
		d.load(false)
		time.Sleep(busyLifetimes[0])
		expect(t, "the search", summary(mustFind(t, d.finder(dir), d, Request{}).Outcome), "steady search")
		expect(t, "after it", summary(mustFind(t, d.finder(dir), d, Request{}).Outcome), "static db")
	})
}

func TestAnExportDoesNotExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dir := newFake(), t.TempDir()
		d.load(true)
		mustFind(t, d.finder(dir), d, Request{})
		path := filepath.Join(t.TempDir(), "system.json")
		write(t, path, db.Export(records(t, dir)))
		time.Sleep(busyLifetimes[0])
		// This mode copies the record to the user's database.
		fleet, r := t.TempDir(), Request{Mode: findmode.TrustVerify}
		mustFind(t, d.finder(fleet, "FINDCONV_SYSTEM_DB", path), d, r)
		expect(t, "choice", summary(mustFind(t, d.finder(fleet), d, r).Outcome), "hopeful db")
	})
}

func TestParametersTunedUnderLoadAreTunedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dir := newFake(), t.TempDir()
		steady := d.solver("steady")
		tune := func() string {
			return summary(mustFind(t, d.finder(dir, onlyVar, "steady"), d, Request{Tune: true}).Outcome)
		}
		d.busy, steady.tunings["tile=4"] = true, 9*ms
		expect(t, "under load", tune(), "steady search")
		d.busy, steady.tunings["tile=4"] = false, ms
		time.Sleep(busyLifetimes[0])
		expect(t, "later", tune(), "steady/tile=4 search")
	})
}
