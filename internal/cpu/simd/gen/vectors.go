package main

import "slices"

var vectorsParameters = slices.Concat(
	parameters("*T", "dst", "src", "bias"),
	parameters("int", "lines", "points", "dstLine", "dstPoint", "srcLine", "srcPoint"),
	parameters("T", "slope"),
)

// emitVectors copies simd.Vectors, with or without a bias and an activation.
func emitVectors(m machine, activate bool) {
	const (
		dst gpr = iota
		src
		dstLine
		srcLine
		dstPoint
		srcPoint
		lines
		points
		spare
	)
	const (
		bias vector = iota
		slope
		value
		spareVector
	)
	if activate {
		m.load(spare, argument("bias"))
		m.loadVector(bias, at(spare, 0))
		m.broadcast(slope, argument("slope"))
	}
	m.load(dstLine, argument("dst"))
	m.load(srcLine, argument("src"))
	m.loadOffset(dstPoint, argument("dstPoint"))
	m.loadOffset(srcPoint, argument("srcPoint"))
	repeat(m, lines, "lines", func() {
		m.lea(dst, at(dstLine, 0))
		m.lea(src, at(srcLine, 0))
		repeat(m, points, "points", func() {
			m.loadVector(value, at(src, 0))
			if activate {
				m.add(value, value, bias)
				m.scaleNegative(value, slope, spareVector)
			}
			m.storeVector(at(dst, 0), value)
			m.lea(dst, indexed(dst, dstPoint))
			m.lea(src, indexed(src, srcPoint))
		})
		stride(m, dstLine, "dstLine", spare)
		stride(m, srcLine, "srcLine", spare)
	})
}
