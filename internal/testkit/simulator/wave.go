package simulator

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"strings"

	"github.com/sarchlab/mgpusim/v4/amd/emu/cdna3"
)

const lanes = 64

// The numbers of the named scalar registers, and of the first accumulation register.
const (
	vcc      = 106
	m0       = 124
	execMask = 126

	firstAccumulator = 256
)

// wave is the state of 64 threads.
type wave struct {
	program *program
	memory  *memory
	alu     *cdna3.ALU
	recent  block // the last that was touched

	lds     []byte
	scratch []byte // of each lane in turn
	scalars [128]uint32
	vectors [2 * firstAccumulator][lanes]uint32
	scc     bool
	pc      uint64
	current *instruction
}

func newWave(p *program, m *memory) *wave {
	w := &wave{program: p, memory: m}
	w.alu = cdna3.NewALU(w)
	return w
}

// start poisons every register but the threads' index.
func (w *wave) start(lds []byte, firstThread, threads int) {
	for i := range w.scalars {
		w.scalars[i] = math.MaxUint32
	}
	for i := range w.vectors {
		copy(w.vectors[i][:], w.scalars[:])
	}
	for lane := range lanes {
		w.vectors[0][lane] = uint32(firstThread + lane)
	}
	w.setPair(execMask, math.MaxUint64>>(lanes-threads))
	w.lds, w.scratch, w.pc = lds, poisoned(lanes*w.program.note.ScratchBytes), w.program.text
	w.alu.SetLDS(lds)
}

func (w *wave) runToBarrier() (ended bool) {
	defer func() {
		if fault := recover(); fault != nil {
			panic(fmt.Sprintf("%q at %#x: %v", w.current.text, w.current.address, fault))
		}
	}()
	for {
		i := w.program.code[(w.pc-w.program.text)/4]
		w.current, w.pc = i, w.pc+i.size
		switch i.name {
		case "s_barrier":
			return false
		case "s_endpgm":
			return true
		}
		i.run(w, i)
	}
}

func (w *wave) pair(index int) uint64 {
	return uint64(w.scalars[index]) | uint64(w.scalars[index+1])<<32
}

func (w *wave) setPair(index int, value uint64) {
	w.scalars[index], w.scalars[index+1] = uint32(value), uint32(value>>32)
}

// active yields the lanes that run an instruction: for a scalar one, lane 0.
func (w *wave) active(i *instruction) iter.Seq[int] {
	mask := w.pair(execMask)
	if strings.HasPrefix(i.name, "s_") {
		mask = 1
	}
	return func(yield func(int) bool) {
		for rest := mask; rest != 0 && yield(bits.TrailingZeros64(rest)); rest &= rest - 1 {
		}
	}
}

// word returns one of the 32-bit registers of an operand.
func (w *wave) word(o *operand, n, lane int) *uint32 {
	if o.kind == vector {
		return &w.vectors[o.index+n][lane]
	}
	return &w.scalars[o.index+n]
}

func (w *wave) global(address uint64, size int) []byte {
	if !w.recent.holds(address, size) {
		w.recent = w.memory.block(address)
	}
	return w.recent.at(address, size)
}

func (w *wave) local(address uint32, size int) []byte {
	return block{data: w.lds}.at(uint64(address), size)
}
