package vm

import (
	"sync"
	"unsafe"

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
	// looking is held while a user's look at the lazy value downloads it.
	looking sync.Mutex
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

// plain returns a value over the memory on the host. It is the same from run to run, unless a user has changed its header.
func (s *slot) plain() gorgonia.Value {
	memory := s.array.HostMemory()
	if len(s.shape) == 0 {
		pointer := unsafe.Pointer(unsafe.SliceData(driver.Elements[byte](memory)))
		if s.typ == conv.Float32 {
			return (*gorgonia.F32)(pointer)
		}
		return (*gorgonia.F64)(pointer)
	}
	if held, ok := bridge.Plain(s.typ, s.dense, s.shape); !ok || held != memory {
		s.dense, s.lazy = bridge.Dense(s.typ, memory, s.shape), nil
	}
	return s.dense
}

// value is plain, or a lazy value if only a GPU has the contents.
func (s *slot) value() (gorgonia.Value, error) {
	if s.array.GPU() == nil || len(s.shape) == 0 {
		_, err := s.array.Host()
		return s.plain(), err
	}
	s.plain()
	if s.lazy == nil {
		s.lazy = bridge.NewLazy(s.dense, s)
	}
	return s.lazy, nil
}

// holds reports whether a value is one that the slot gave.
func (s *slot) holds(value gorgonia.Value) bool {
	switch v := value.(type) {
	case *bridge.Lazy:
		return v == s.lazy
	case *tensor.Dense:
		return v == s.dense
	case *gorgonia.F32, *gorgonia.F64:
		return len(s.shape) == 0 && s.array.HostMemory().Size() > 0 && value == s.plain()
	}
	return false
}

// Download makes the host's copy the only one that counts, since whoever looks may also write.
func (s *slot) Download() error {
	s.looking.Lock()
	defer s.looking.Unlock()
	host, err := s.array.Host()
	if err == nil {
		s.array.Adopt(host)
	}
	return err
}

func (s *slot) String() string { return "a gradient" }

func (s *slot) zero() { clear(driver.Elements[byte](s.array.Overwrite(s.bytes()))) }
