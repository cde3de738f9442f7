//go:build !purego

package simd

func assembled() []ISA {
	shape := Shape{Panel: 4, CyclesPerFMA: 0.4}
	return []ISA{{"neon", newKernels(4, shape, &neonF32), newKernels(2, shape, &neonF64)}}
}
