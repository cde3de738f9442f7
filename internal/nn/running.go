package nn

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
)

// Running is a batch norm's running statistics: a row of means, then one of variances.
// It is safe for concurrent use, since clones of a graph share it.
type Running struct {
	typ             conv.Type
	channels, count int // count is the elements of a channel in a batch
	momentum        float64

	id       uint64 // the order in which to lock several
	mu       sync.Mutex
	variable *engine.Variable
	// abandoned is set once the statistics are lost and the user has been told.
	abandoned bool
}

var lastRunningID atomic.Uint64

func newRunning(t conv.Type, channels, count int, momentum float64) *Running {
	r := &Running{typ: t, channels: channels, count: count, momentum: momentum, id: lastRunningID.Add(1)}
	r.variable = engine.Zeros(2 * channels * t.Size())
	r.Reset()
	return r
}

// Shape returns the shape of the statistics.
func (r *Running) Shape() []int { return []int{2, r.channels} }

// Sync brings the statistics to the host, and returns their memory there, which is always the same.
func (r *Running) Sync() (driver.Buffer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.variable.Sync()
}

// AbandonIfLost returns why the statistics are lost, if they are, which the caller must tell the user.
// They remain lost for evaluation, but the next batch in training takes their place.
func (r *Running) AbandonIfLost() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.variable.Err()
	r.abandoned = err != nil
	return err
}

// restart replaces abandoned statistics with a batch's. It needs the lock.
func (r *Running) restart(batch *engine.Array) error {
	if !r.abandoned {
		return nil
	}
	host, err := batch.Host()
	if err == nil {
		copy(driver.Elements[byte](r.variable.Overwrite()), driver.Elements[byte](host))
		r.abandoned = false
	}
	return err
}

// Set copies in new statistics.
func (r *Running) Set(mean, variance driver.Buffer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = false
	both := driver.Elements[byte](r.variable.Overwrite())
	copy(both[copy(both, driver.Elements[byte](mean)):], driver.Elements[byte](variance))
}

// Reset sets the means to 0 and the variances to 1.
func (r *Running) Reset() {
	zeros := driver.HostBuffer(make([]byte, r.channels*r.typ.Size()))
	if r.typ == conv.Float32 {
		r.Set(zeros, driver.HostBuffer(slices.Repeat([]float32{1}, r.channels)))
	} else {
		r.Set(zeros, driver.HostBuffer(slices.Repeat([]float64{1}, r.channels)))
	}
}

// CopyTo gives an array the statistics, and reports whether it had others. They are
// compared because users may change them in place.
func (r *Running) CopyTo(a *engine.Array) (changed bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	current, err := r.variable.Host()
	if err != nil || bytes.Equal(driver.Elements[byte](current), driver.Elements[byte](a.HostMemory())) {
		return false, err
	}
	copy(driver.Elements[byte](a.Overwrite(current.Size())), driver.Elements[byte](current))
	return true, nil
}
