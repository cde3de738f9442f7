//go:build purego || !(amd64 || arm64)

package simd

func assembled() []ISA { return nil }
