package simulator

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/sarchlab/mgpusim/v4/amd/insts"
	"github.com/x448/float16"
)

// instruction is a line of llvm-objdump's listing.
type instruction struct {
	text          string
	name          string // without the suffix of its encoding
	address, size uint64
	operands      []*operand
	modifiers     map[string]string // offset:16, or glc with no value

	run     meaning
	decoded *insts.Inst // if mgpusim runs it
}

type operandKind int

const (
	unknown operandKind = iota // "off", and what only mgpusim reads
	scalar
	vector
	constant
)

type operand struct {
	kind         operandKind
	index, count int       // of registers
	bits         [9]uint64 // of a constant, by the bytes that are read

	negate, absolute bool
	// The part of a register that sub-dword addressing selects, if width is not 0.
	shift, width     uint
	signed, preserve bool
}

var (
	linePattern = regexp.MustCompile(
		`^\t((\w+?)(?:_e32|_e64|_sdwa)?(?: +(.*?))?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)`)
	registerPattern = regexp.MustCompile(`^([sva])\[?(\d+)(?::(\d+)\])?$`)
)

var namedRegisters = map[string][2]int{
	"vcc": {vcc, 2}, "vcc_lo": {vcc, 1}, "vcc_hi": {vcc + 1, 1}, "m0": {m0, 1},
	"exec": {execMask, 2}, "exec_lo": {execMask, 1}, "exec_hi": {execMask + 1, 1},
}

var subDwords = map[string][2]uint{
	"BYTE_0": {0, 8}, "BYTE_1": {8, 8}, "BYTE_2": {16, 8}, "BYTE_3": {24, 8}, "WORD_0": {0, 16}, "WORD_1": {16, 16},
}

func parseLine(line string) (*instruction, bool) {
	match := linePattern.FindStringSubmatch(line)
	if match == nil {
		return nil, false
	}
	i := &instruction{
		text: match[1], name: match[2], size: 4 * uint64(strings.Count(match[5], " ")), modifiers: map[string]string{},
	}
	i.address, _ = strconv.ParseUint(match[4], 16, 64) // the pattern has matched digits
	// Commas join the operands, and the modifiers follow.
	more := true
	for word := range strings.FieldsSeq(match[3]) {
		if !more {
			key, value, _ := strings.Cut(word, ":")
			i.modifiers[key] = value
			continue
		}
		word, more = strings.CutSuffix(word, ",")
		i.operands = append(i.operands, parseOperand(word, strings.HasSuffix(i.name, "_f64")))
	}
	i.selectSubDwords()
	return i, true
}

func parseOperand(word string, isDouble bool) *operand {
	o := &operand{}
	if n, err := strconv.ParseInt(word, 0, 64); err == nil {
		o.kind, o.bits[2], o.bits[4], o.bits[8] = constant, uint64(uint16(n)), uint64(uint32(n)), uint64(n)
		// A literal is the upper half of a double.
		if isDouble && strings.HasPrefix(word, "0x") {
			o.bits[8] <<= 32
		}
		return o
	}
	if x, err := strconv.ParseFloat(word, 64); err == nil {
		o.kind, o.bits[2] = constant, uint64(float16.Fromfloat32(float32(x)))
		o.bits[4], o.bits[8] = uint64(math.Float32bits(float32(x))), math.Float64bits(x)
		return o
	}
	word, o.negate = strings.CutPrefix(word, "-")
	word, o.absolute = strings.CutPrefix(word, "|")
	word, o.signed = strings.CutPrefix(word, "sext(")
	word = strings.TrimRight(word, "|)")
	if named, ok := namedRegisters[word]; ok {
		o.kind, o.index, o.count = scalar, named[0], named[1]
	} else if match := registerPattern.FindStringSubmatch(word); match != nil {
		first, _ := strconv.Atoi(match[2])
		last, _ := strconv.Atoi(match[3])
		o.kind, o.index, o.count = vector, first, max(last-first, 0)+1
		switch match[1] {
		case "s":
			o.kind = scalar
		case "a":
			o.index += firstAccumulator
		}
	}
	return o
}

func (i *instruction) selectSubDwords() {
	if _, ok := i.modifiers["src0_sel"]; !ok {
		return
	}
	source := 1
	if strings.Contains(i.name, "_co_") {
		source = 2
	}
	for key, n := range map[string]int{"dst_sel": 0, "src0_sel": source, "src1_sel": source + 1} {
		if part, ok := subDwords[i.modifiers[key]]; ok {
			i.operands[n].shift, i.operands[n].width = part[0], part[1]
		}
	}
	i.operands[0].preserve = i.modifiers["dst_unused"] == "UNUSED_PRESERVE"
}

// number returns a modifier such as offset:16, or 0 without it.
func (i *instruction) number(key string) int64 {
	n, _ := strconv.ParseInt(i.modifiers[key], 0, 64)
	return n
}

// flag returns one entry of a modifier such as op_sel:[0,1], or the default without it.
func (i *instruction) flag(key string, n int, byDefault bool) bool {
	if list, ok := i.modifiers[key]; ok {
		return list[1+2*n] == '1'
	}
	return byDefault
}
