package driver

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pkg/errors"
)

// heap hands out addresses without memory, up to a limit.
type heap struct {
	limit, live, calls int
}

func (h *heap) pool() *Pool {
	return NewPool(func(bytes int) (Buffer, error) {
		h.calls++
		if h.live+bytes > h.limit {
			return Buffer{}, ErrOutOfMemory
		}
		h.live += bytes
		return DeviceBuffer(uintptr(h.calls*Alignment), bytes), nil
	}, func(b Buffer) { h.live -= b.Size() })
}

func borrow(t *testing.T, p *Pool, sizes ...int) {
	t.Helper()
	for _, size := range sizes {
		b, err := p.Alloc(size)
		if err != nil || b.Size() != size {
			t.Fatalf("Alloc(%d) gave %d bytes and error %v", size, b.Size(), err)
		}
		defer p.Free(b)
	}
}

const mib = 1 << 20

func TestPoolReusesBlocksThatFitClosely(t *testing.T) {
	h := &heap{limit: 100 * mib}
	p := h.pool()
	borrow(t, p, 8*mib, 3*mib)
	borrow(t, p, 2*mib, 5*mib, 0)
	if h.calls != 2 {
		t.Errorf("there were %d allocations, want 2", h.calls)
	}
	borrow(t, p, mib)
	if h.calls != 3 {
		t.Error("a small request took a large block")
	}
}

func TestPoolKeepsUnderItsCap(t *testing.T) {
	h := &heap{limit: 1 << 30}
	p := h.pool()
	borrow(t, p, 100*mib, 100*mib, 100*mib, 100*mib)
	if h.live != 200*mib {
		t.Errorf("it keeps %d MiB, want 200", h.live/mib)
	}
	borrow(t, p, 3*poolCap)
	calls := h.calls
	borrow(t, p, 3*poolCap)
	if h.calls != calls {
		t.Error("a block larger than the cap was not reused")
	}
}

func TestPoolGivesWayWhenMemoryIsShort(t *testing.T) {
	h := &heap{limit: 10 * mib}
	p := h.pool()
	borrow(t, p, 4*mib, 4*mib)
	borrow(t, p, 9*mib)
	if _, err := p.Alloc(11 * mib); !errors.Is(err, ErrOutOfMemory) {
		t.Errorf("got error %v, want ErrOutOfMemory", err)
	}
}

func TestPoolEmptiesWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &heap{limit: 10 * mib}
		p := h.pool()
		borrow(t, p, mib)
		time.Sleep(poolIdleTime + time.Second)
		synctest.Wait()
		if h.live != 0 {
			t.Errorf("it keeps %d bytes", h.live)
		}
	})
}

func TestPoolKeepsItsPeakUntilReset(t *testing.T) {
	p := (&heap{limit: 100 * mib}).pool()
	borrow(t, p, 8*mib, 3*mib)
	borrow(t, p, 8*mib)
	if first, second := p.ResetPeak(), p.ResetPeak(); first != 11*mib || second != 0 {
		t.Errorf("the peaks are %d and %d bytes, want %d and 0", first, second, 11*mib)
	}
}
