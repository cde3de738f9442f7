package solver

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// maxIndex bounds what the fast kernels count with 32 bits, and leaves room for a tile's overhang.
const maxIndex = math.MaxInt32 - 1<<20

// slot names one of a run's buffers.
type slot int

const (
	nowhere slot = iota
	first        // of the pass's operands, or a GEMM's A
	second
	result
	bias
	workspace
	slots
)

type addresses [slots]uintptr

// place is a number of bytes into a buffer. The zero value is the null pointer.
type place struct {
	slot   slot
	offset int
}

// operands says what a kernel, or a whole algorithm, works on: c is computed from a and b.
type operands struct {
	a, b, c, bias, partials place
	slope                   float64
}

func operandsOf(e conv.Epilogue) operands {
	o := between(place{slot: first}, place{slot: second}, place{slot: result})
	if e.Bias {
		o.bias = place{slot: bias}
	}
	if e.Rectify {
		o.slope = e.Slope
	}
	return o
}

// between returns operands with no epilogue.
func between(a, b, c place) operands { return operands{a: a, b: b, c: c, slope: 1} }

// header mirrors Args in common.hip, up to its shape.
type header struct {
	a, b, c, bias, partials uint64
	alpha, beta, slope      float64
}

// launch is one kernel's part in a schedule.
type launch struct {
	kernel.Spec // without what schedule.add works out
	operands
	shape      []byte
	blocks     int     // 0 for a kernel that only other sizes need
	seconds    float64 // estimated
	specialise bool    // whether a fixed schedule compiles the shape in
	scales     bool    // whether it only applies beta
}

// schedule is the launches of one run, in order.
type schedule struct {
	machine
	element conv.Type
	fixed   bool

	launches  []launch
	workspace int
	seconds   float64
	tooLarge  bool // for the kernels' indices, or for a grid
}

func newSchedule(m machine, element conv.Type, fixed bool) *schedule {
	return &schedule{machine: m, element: element, fixed: fixed}
}

// index notes that the kernels count up to the product of the factors.
func (s *schedule) index(factors ...int) {
	s.tooLarge = s.tooLarge || productOf(factors...) > maxIndex
}

// productOf cannot overflow.
func productOf(factors ...int) float64 {
	product := 1.0
	for _, factor := range factors {
		product *= float64(factor)
	}
	return product
}

// reserve returns workspace for as many elements as the product of the factors.
func (s *schedule) reserve(factors ...int) place {
	s.index(factors...)
	start := place{workspace, s.workspace}
	s.workspace += conv.RoundUp(int(min(productOf(factors...), maxIndex))*s.element.Size(), driver.Alignment)
	return start
}

func (s *schedule) add(l launch) {
	if l.blocks > 0 {
		s.seconds += launchSeconds + l.seconds
	} else if s.fixed {
		return
	}
	s.index(l.blocks, l.Threads)
	s.launches = append(s.launches, l)
}

// spec completes a launch's spec.
func (s *schedule) spec(l launch) kernel.Spec {
	spec := l.Spec
	spec.ArgsType, spec.ArgsSize = "Args<"+spec.ArgsType+">", binary.Size(header{})+conv.RoundUp(len(l.shape), 8)
	element := [...]string{conv.Float32: "float", conv.Float64: "double"}[s.element]
	spec.Defines = append(slices.Clip(spec.Defines), define("REAL", element), define("THREADS", spec.Threads))
	if s.fixed && l.specialise {
		var words []string
		for word := range slices.Chunk(l.shape, 4) {
			words = append(words, strconv.Itoa(int(int32(binary.NativeEndian.Uint32(word)))))
		}
		spec.Defines = append(spec.Defines, define("FIXED_SHAPE", strings.Join(words, ", ")))
	}
	return spec
}

func define(name string, value any) string { return fmt.Sprintf("%s=%v", name, value) }

func (s *schedule) load(loader kernel.Loader) (program, error) {
	var specs []kernel.Spec
	for _, l := range s.launches {
		specs = append(specs, s.spec(l))
	}
	kernels, err := loader.Load(specs...)
	return program{s.launches, kernels}, err
}

// program is a schedule with its kernels loaded.
type program struct {
	launches []launch
	kernels  []kernel.Kernel
}

func (p program) run(s driver.Stream, alpha, beta float64, buffers addresses) error {
	address := func(p place) uint64 { return uint64(buffers[p.slot]) + uint64(p.offset) }
	for i, l := range p.launches {
		if l.blocks == 0 || l.scales && beta == 1 {
			continue
		}
		h := header{address(l.a), address(l.b), address(l.c), address(l.bias), address(l.partials), alpha, beta, l.slope}
		args := slices.Concat(kernel.Args(&h), l.shape, make([]byte, len(l.shape)%8))
		if err := p.kernels[i].Launch(s, [3]int{l.blocks, 1, 1}, args); err != nil {
			return err
		}
	}
	return nil
}
