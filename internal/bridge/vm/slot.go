package vm

import (
	"sync"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// slot is the memory of one of a program's outputs, which every run reuses.
type slot struct {
	array *engine.Array
	typ   conv.Type
	shape []int

	download bool // whether each run brings it to the host
	private  bool // to one program

	dense *tensor.Dense
	lazy  *bridge.Lazy
}

func newSlot(t conv.Type, shape []int) *slot {
	return &slot{array: new(engine.Array), typ: t, shape: shape}
}

func (s *slot) bytes() int { return ir.Size(s.shape) * s.typ.Size() }

// avoid moves the slot to new memory if it overlaps some.
func (s *slot) avoid(memory driver.Buffer) {
	if s.array.Occupies(memory) {
		s.array.Release()
		s.array, s.dense, s.lazy = new(engine.Array), nil, nil
	}
}

// plain returns a value over the memory on the host. It is the same one from run to run,
// unless a user has reshaped it or Gorgonia has recycled it.
func (s *slot) plain() gorgonia.Value {
	memory := s.array.HostMemory()
	if len(s.shape) == 0 {
		return scalarOver(s.typ, memory)
	}
	if !s.isIntact() {
		s.dense, s.lazy = bridge.Dense(s.typ, memory, s.shape), nil
	}
	return s.dense
}

// isIntact reports whether the slot's tensor still has its shape and memory.
func (s *slot) isIntact() bool {
	held, ok := bridge.Plain(s.typ, s.dense, s.shape)
	return ok && held == s.array.HostMemory()
}

// scalarOver returns a scalar that shares the first element of memory on the host.
func scalarOver(t conv.Type, memory driver.Buffer) gorgonia.Value {
	if t == conv.Float32 {
		return (*gorgonia.F32)(&driver.Elements[float32](memory)[0])
	}
	return (*gorgonia.F64)(&driver.Elements[float64](memory)[0])
}

// value is plain, or a lazy value if only a GPU has the contents.
func (s *slot) value() (gorgonia.Value, error) {
	if s.array.GPU() == nil || len(s.shape) == 0 {
		_, err := s.array.Host()
		return s.plain(), err
	}
	s.plain()
	if s.lazy == nil {
		s.lazy = bridge.NewLazy(s.dense, &download{array: s.array})
	}
	return s.lazy, nil
}

// holds reports whether a value is one that the slot gave.
func (s *slot) holds(value gorgonia.Value) bool {
	switch v := value.(type) {
	case *bridge.Lazy:
		return v == s.lazy
	case *tensor.Dense:
		return v == s.dense && s.isIntact()
	case *gorgonia.F32, *gorgonia.F64:
		return len(s.shape) == 0 && s.array.HostMemory().Size() > 0 && value == s.plain()
	}
	return false
}

func (s *slot) holdsLazily(value gorgonia.Value) bool {
	return s.lazy != nil && value == gorgonia.Value(s.lazy)
}

func (s *slot) zero() { clear(driver.Elements[byte](s.array.Overwrite(s.bytes()))) }

// download is the source of a slot's lazy value. It keeps its array even if the slot moves to another.
type download struct {
	mu    sync.Mutex
	array *engine.Array
}

// Download makes the host's copy the only one that counts, since whoever looks may also write.
func (d *download) Download() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	host, err := d.array.Host()
	if err == nil {
		d.array.Adopt(host)
	}
	return err
}

func (d *download) String() string { return "a gradient" }
