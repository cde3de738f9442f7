package engine

import (
	"sync"

	"github.com/findconv/findconv/internal/driver"
)

// Variable is a tensor that outlasts programs and is updated in place, such as a weight.
// It remains on the device that last wrote it. Any number of runs may read it at once.
// A run that uses one must set Args.Wait, since no queue keeps track of it.
type Variable struct {
	mu    sync.Mutex
	array Array
}

// NewVariable returns a variable whose home, and first contents, are memory on the host.
func NewVariable(host driver.Buffer) *Variable {
	v := new(Variable)
	v.array.Adopt(host)
	return v
}

// Zeros returns a variable that is filled with zeros.
func Zeros(bytes int) *Variable { return NewVariable(hostMemory(bytes)) }

// Host returns the contents, for reading. It downloads them if need be.
func (v *Variable) Host() (driver.Buffer, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.array.Host()
}

// Sync is Host for a caller that may change the contents: it frees the GPU's copy.
func (v *Variable) Sync() (driver.Buffer, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	host, err := v.array.Host()
	if err == nil {
		v.array.Release()
	}
	return host, err
}

// Lend is Sync without the freeing, so that a run elsewhere may go on reading the GPU's copy.
func (v *Variable) Lend() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	host, err := v.array.Host()
	if err == nil {
		v.array.Adopt(host)
	}
	return err
}

// Err returns why the contents are lost, if they are. It downloads them to find out.
func (v *Variable) Err() error {
	_, err := v.Host()
	return err
}

// Overwrite drops the contents, lost or not, and returns the host's memory, which the caller must fill.
func (v *Variable) Overwrite() driver.Buffer {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.array.Release()
	return v.array.Overwrite(v.array.size)
}

func (v *Variable) read(c *call) (driver.Buffer, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	a := &v.array
	if c.onHost {
		return a.Host()
	}
	if a.onGPU && a.gpu == c.device {
		return a.remote, nil
	}
	err := a.upload(c)
	if err == nil {
		// Another stream may read it as soon as the lock is free.
		err = c.Queue.stream.Wait()
		a.onGPU = err == nil
	}
	return a.remote, err
}

func (v *Variable) write(c *call, size int) (driver.Buffer, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.array.claim(c, size)
}

func (v *Variable) spoil(cause error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.array.spoil(cause)
}
