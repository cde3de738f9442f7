package solver

import (
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// unitSize is the side of a unit's tile of sums.
const unitSize = 16

// fma names the unit that every GPU has.
const fma = "Fma"

// unit describes one of the structs of unit.hip and the vendors' files beside it.
type unit struct {
	name        string
	storedBytes int     // of an operand in shared memory
	sumBytes    int     // of a sum
	fragment    int     // registers that a lane needs for one operand of a multiplication
	speed       float64 // as a multiple of the float32 lanes
}

// matrixUnits holds each family's unit for the precisions that it has one for.
var matrixUnits = map[string]map[conv.Precision]unit{
	"cdna1": {conv.Exact: mfmaFp32, conv.FP16: mfmaFp16},
	"cdna2": {conv.Exact: mfmaFp32, conv.FP16: mfmaFp16, conv.BF16: mfmaBf16},
	"cdna3": {conv.Exact: mfmaFp32, conv.FP16: mfmaFp16, conv.BF16: mfmaBf16, conv.TF32: {"MfmaTf32", 4, 4, 4, 8}},
	"rdna3": {conv.FP16: {"Wmma11Fp16", 2, 4, 8, 4}, conv.BF16: {"Wmma11Bf16", 2, 4, 8, 4}},
	"rdna4": {conv.FP16: {"Wmma12Fp16", 2, 4, 4, 8}, conv.BF16: {"Wmma12Bf16", 2, 4, 4, 8}},
	"mma":   {conv.TF32: mmaTf32, conv.FP16: mmaFp16, conv.BF16: mmaBf16},
	"hopper": {
		conv.Exact: {"MmaFp64", 4, 8, 8, 1}, conv.TF32: mmaTf32, conv.FP16: mmaFp16, conv.BF16: mmaBf16,
	},
}

var (
	mfmaFp32 = unit{"MfmaFp32", 4, 4, 4, 2}
	mfmaFp16 = unit{"MfmaFp16", 2, 4, 2, 8}
	mfmaBf16 = unit{"MfmaBf16", 2, 4, 2, 8}
	mmaTf32  = unit{"MmaTf32", 4, 4, 4, 5}
	mmaFp16  = unit{"MmaFp16", 2, 4, 4, 10}
	mmaBf16  = unit{"MmaBf16", 2, 4, 4, 10}
)

// family groups the targets that have the same matrix units. An unknown one has none.
func (m machine) family() string {
	switch arch := m.Arch; {
	case arch == "gfx908":
		return "cdna1"
	case arch == "gfx90a", arch == "gfx950":
		return "cdna2"
	case arch == "gfx942":
		return "cdna3"
	case m.WaveSize == 32 && (strings.HasPrefix(arch, "gfx110") || strings.HasPrefix(arch, "gfx115")):
		return "rdna3"
	case m.WaveSize == 32 && strings.HasPrefix(arch, "gfx120"):
		return "rdna4"
	case arch == "sm_90":
		return "hopper"
	}
	if version, _ := strconv.Atoi(strings.TrimPrefix(m.Arch, "sm_")); version >= 80 {
		return "mma"
	}
	return ""
}

// unit returns the matrix unit for a precision, or else an exact one. No other stands in:
// FP16 lacks the range of BF16, which lacks the digits of both the others.
func (m machine) unit(t conv.Type, precision conv.Precision) unit {
	units := matrixUnits[m.family()]
	if u, ok := units[precision]; ok && t == conv.Float32 {
		return u
	}
	if u, ok := units[conv.Exact]; ok && u.sumBytes >= t.Size() {
		u.storedBytes = t.Size()
		return u
	}
	return unit{fma, t.Size(), t.Size(), 4 * unitSize * 8 / m.WaveSize, 0.65 * 4 / float64(t.Size())}
}

// unitFiles returns the sources that define the unit.
func (m machine) unitFiles(u unit) []string {
	if u.name == fma {
		return []string{"unit"}
	}
	return []string{"unit", [...]string{kernel.AMD: "unit_amd", kernel.NVIDIA: "unit_nvidia"}[m.Vendor]}
}
