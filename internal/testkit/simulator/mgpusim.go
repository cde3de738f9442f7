package simulator

import (
	"io"
	"log"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/sarchlab/akita/v4/mem/vm"
	"github.com/sarchlab/mgpusim/v4/amd/insts"
)

// misread matches what mgpusim runs, but not as the hardware does.
var misread = regexp.MustCompile("^(" + strings.Join([]string{
	`s_movk_i32|v_mov_b64|v_mad_u32_u24|v_.*rev_.64`, // operands of the wrong width
	`s_not_b32|s_abs_i32|v_mad_u64_u32|v_.*_co_u32`,  // flags and carries
	`v_fma.*|v_pk_.*|v_div_.*|v_cvt_f16_f32`,         // rounding
	`v_min_f32|v_max_f32|v_cvt_u32_f32`,              // NaN
	`v_cmp_ge_f32|v_med3_u32`,                        // comparisons
	`flat_.*|ds_read_b64`,                            // addresses
}, "|") + ")$")

// mgpusim logs each instruction that it lacks, before it panics.
func init() { log.SetOutput(io.Discard) }

// decoder tries instructions out on mgpusim.
type decoder struct {
	disassembler *insts.Disassembler
	idle         *wave // has no lane active
}

func newDecoder() decoder {
	d := decoder{insts.NewDisassembler(), newWave(nil, nil)}
	d.disassembler.IsCDNA3 = true
	return d
}

// meaning prefers mgpusim's reading of an instruction, which owes nothing to ours.
func (d decoder) meaning(i *instruction, code []byte) meaning {
	if !misread.MatchString(i.name) && i.isPlain() && d.decode(i, code) {
		return func(w *wave, _ *instruction) { w.alu.Run(w) }
	}
	return definedMeaning(i)
}

// isPlain reports whether the instruction has nothing that mgpusim's decoder would pass over.
func (i *instruction) isPlain() bool {
	for key := range i.modifiers {
		if !strings.HasPrefix(key, "offset") && i.name != "s_waitcnt" {
			return false
		}
	}
	return !slices.ContainsFunc(i.operands, func(o *operand) bool {
		return o.index >= firstAccumulator || o.negate || o.absolute
	})
}

func (d decoder) decode(i *instruction, code []byte) (runs bool) {
	var inst *insts.Inst
	err := catch(func() { inst, _ = d.disassembler.Decode(code) })
	if err != nil || inst == nil || uint64(inst.ByteSize) != i.size {
		return false
	}
	i.decoded = inst
	for _, source := range []*insts.Operand{inst.Src0, inst.Src1, inst.Src2} {
		if source != nil {
			i.correct(source)
		}
	}
	if inst.Dst != nil && inst.FormatType != insts.FLAT && inst.FormatType != insts.DS {
		inst.Dst.RegCount = i.operands[0].count
	}
	if inst.FormatType == insts.SMEM {
		return inst.Imm && len(i.modifiers) == 0 && int64(i.operands[2].bits[8]) >= 0
	}
	d.idle.current = i
	d.idle.setPair(execMask, 0)
	return catch(func() { d.idle.alu.Run(d.idle) }) == nil
}

// correct gives a source its width: mgpusim takes some pairs for single registers,
// every integer constant for 64 bits, and every other for 32.
func (i *instruction) correct(theirs *insts.Operand) {
	wide := strings.HasSuffix(i.name, "64")
	switch {
	case theirs.OperandType == insts.RegOperand:
		theirs.RegCount = 1
		for _, ours := range i.operands[bit(i.decoded.Dst != nil):] {
			if o := registerOf(theirs); ours.kind == o.kind && ours.index == o.index {
				theirs.RegCount = max(theirs.RegCount, ours.count)
			}
		}
	case theirs.OperandType == insts.FloatOperand && wide:
		*theirs = *insts.NewIntOperand(0, int64(math.Float64bits(theirs.FloatValue)))
	case theirs.OperandType == insts.FloatOperand:
		*theirs = *insts.NewIntOperand(0, int64(math.Float32bits(float32(theirs.FloatValue))))
	case theirs.OperandType == insts.LiteralConstant && strings.HasSuffix(i.name, "_f64"):
		*theirs = *insts.NewIntOperand(0, int64(theirs.LiteralConstant)<<32)
	case theirs.OperandType == insts.LiteralConstant:
		*theirs = *insts.NewIntOperand(0, int64(theirs.LiteralConstant))
	case !wide:
		theirs.IntValue = int64(uint32(theirs.IntValue))
	}
}

func registerOf(o *insts.Operand) operand {
	if o.Register.IsVReg() {
		return operand{kind: vector, index: o.Register.RegIndex()}
	}
	return operand{kind: scalar, index: o.Code}
}

// The rest is a wave as mgpusim's emu.InstEmuState and emu.StorageAccessor.

func (w *wave) ReadOperand(o *insts.Operand, lane int) uint64 {
	if o.OperandType != insts.RegOperand {
		return uint64(o.IntValue)
	}
	register := registerOf(o)
	return w.readBits(&register, lane, 4*min(max(o.RegCount, 1), 2))
}

func (w *wave) WriteOperand(o *insts.Operand, lane int, value uint64) {
	register := registerOf(o)
	w.writeBits(&register, lane, 4*min(max(o.RegCount, 1), 2), value)
}

func (w *wave) ReadOperandBytes(o *insts.Operand, lane, size int) []byte {
	register, data := registerOf(o), make([]byte, size)
	w.store(data, &register, 0, lane)
	return data
}

func (w *wave) WriteOperandBytes(o *insts.Operand, lane int, data []byte) {
	register := registerOf(o)
	w.fetch(&register, 0, lane, data)
}

func (w *wave) Read(_ vm.PID, address, size uint64) []byte { return w.global(address, int(size)) }

func (w *wave) Write(_ vm.PID, address uint64, data []byte) { copy(w.global(address, len(data)), data) }

func (w *wave) PID() vm.PID         { return 0 }
func (w *wave) Inst() *insts.Inst   { return w.current.decoded }
func (w *wave) EXEC() uint64        { return w.pair(execMask) }
func (w *wave) SetEXEC(mask uint64) { w.setPair(execMask, mask) }
func (w *wave) VCC() uint64         { return w.pair(vcc) }
func (w *wave) SetVCC(mask uint64)  { w.setPair(vcc, mask) }
func (w *wave) SCC() byte           { return byte(bit(w.scc)) }
func (w *wave) SetSCC(value byte)   { w.scc = value != 0 }
func (w *wave) PC() uint64          { return w.pc }
func (w *wave) SetPC(pc uint64)     { w.pc = pc }
