package find

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

func newFakeGPU(t *testing.T) *fakeDevice {
	before := runtime.GOMAXPROCS(4)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
	d := newFake()
	d.info.Host = false
	return d
}

func TestATrainedLayersPassesCompileTogether(t *testing.T) {
	d := newFakeGPU(t)
	begun, finished, all := map[conv.Pass]bool{}, map[conv.Pass]bool{}, make(chan struct{})
	meet := sync.OnceFunc(func() { close(all) })
	d.preparing = func(p conv.Problem) error {
		d.change(func() {
			begun[p.Pass] = true
			if len(begun) == len(conv.Passes) {
				meet()
			}
		})
		select {
		case <-all:
		case <-time.After(10 * time.Second):
			t.Errorf("%v was compiled without the other passes", p.Pass)
			meet()
		}
		if p.Pass != layer.Pass {
			time.Sleep(50 * ms) // for a search that does not wait to show itself
			d.change(func() { expect(t, "solvers timed while another pass compiles", d.ran(), "") })
			d.change(func() { finished[p.Pass] = true })
		}
		return nil
	}
	expect(t, "choice", summary(mustFind(t, d.finder(t.TempDir()), d, Request{GradientsFollow: true}).Outcome),
		"steady/tile=4 search")
	d.change(func() { expect(t, "other passes compiled", len(finished), 2) })
	expect(t, "compiles of a far slower solver", d.prepared["naive"], 0)
}

func TestNothingCompilesAheadInVain(t *testing.T) {
	for name, arrange := range map[string]func(*fakeDevice, *Finder, *Request){
		"inference": func(_ *fakeDevice, _ *Finder, r *Request) { r.GradientsFollow = false },
		"no search": func(_ *fakeDevice, _ *Finder, r *Request) { r.Mode = findmode.Fast },
		"CPU":       func(d *fakeDevice, _ *Finder, _ *Request) { d.info.Host = true },
		"one core":  func(*fakeDevice, *Finder, *Request) { runtime.GOMAXPROCS(1) },
		"on record": func(d *fakeDevice, f *Finder, _ *Request) { mustFind(t, f, d, Request{}) },
	} {
		d, r := newFakeGPU(t), Request{GradientsFollow: true}
		f := d.finder(t.TempDir())
		arrange(d, f, &r)
		d.preparing = func(p conv.Problem) error {
			expect(t, name+": the pass compiled", p.Pass, layer.Pass)
			return nil
		}
		mustFind(t, f, d, r)
	}
}

func TestAFailureAheadWaitsForItsOwnSearch(t *testing.T) {
	for _, fail := range []func() error{
		func() error { return errors.New("no such instruction") },
		func() error { panic("no such instruction") },
	} {
		log, d := captureLog(t), newFakeGPU(t)
		d.preparing = func(p conv.Problem) error {
			if p.Pass == conv.BackwardWeights {
				return fail()
			}
			return nil
		}
		f := d.finder(t.TempDir())
		mustFind(t, f, d, Request{GradientsFollow: true})
		expect(t, "log", log.String(), "")

		d.preparing = nil
		c := mustFind(t, f, d, Request{Problem: layer.As(conv.BackwardWeights)})
		expect(t, "choice once it compiles", fmt.Sprint(c.Solver, " ", c.Source), "steady search")
	}
}
