//go:build !purego

package simd

import "github.com/klauspost/cpuid/v2"

func assembled() (sets []ISA) {
	if cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512DQ, cpuid.AVX512VL, cpuid.BMI2) {
		shape := Shape{Panel: 4, CyclesPerFMA: 0.5}
		sets = append(sets, ISA{"avx512", newKernels(16, shape, &avx512F32), newKernels(8, shape, &avx512F64)})
	}
	if cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3) {
		shape := Shape{Panel: 2, CyclesPerFMA: 0.5}
		sets = append(sets, ISA{"avx2", newKernels(8, shape, &avx2F32), newKernels(4, shape, &avx2F64)})
	}
	return sets
}
