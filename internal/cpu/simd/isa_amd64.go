//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func assembled() (sets []ISA) {
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL && cpu.X86.HasBMI2 {
		shape := Shape{Panel: 4, CyclesPerFMA: 0.5}
		sets = append(sets, ISA{"avx512", newKernels(16, shape, &avx512F32), newKernels(8, shape, &avx512F64)})
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		shape := Shape{Panel: 2, CyclesPerFMA: 0.5}
		sets = append(sets, ISA{"avx2", newKernels(8, shape, &avx2F32), newKernels(4, shape, &avx2F64)})
	}
	return sets
}
