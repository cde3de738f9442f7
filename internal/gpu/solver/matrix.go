package solver

import (
	"fmt"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// matrix mirrors Matrix in matrix.hip.
type matrix struct {
	lines, length, pitch, batchStride int32
	segment                           divisor
	segmentStride, wide               int32
}

// segmented returns a matrix whose lines jump after each segment. Its memory must be aligned.
func segmented(lines, length, pitch, batchStride, segment, segmentStride int) matrix {
	return matrix{
		lines: int32(lines), length: int32(length), pitch: int32(pitch), batchStride: int32(batchStride),
		segment: divisorOf(segment), segmentStride: int32(segmentStride),
		wide: flag((length|pitch|batchStride|segment|segmentStride)%4 == 0),
	}
}

func contiguous(lines, length, pitch, batchStride int) matrix {
	return segmented(lines, length, pitch, batchStride, length, 0)
}

// channelMatrix returns x or y as a matrix for each group, with a line for each channel.
func channelMatrix(p conv.Problem, r conv.Role) matrix {
	channels, plane := p.C, p.In.Volume()
	if r == conv.Y {
		channels, plane = p.K, p.Out.Volume()
	}
	lines := channels / p.Groups
	return segmented(lines, p.N*plane, plane, lines*plane, plane, channels*plane)
}

// gemmShape mirrors GemmShape in matrix.hip.
type gemmShape struct {
	tiling  tiling
	depth   int32
	a, b, c matrix
}

// matrixProduct returns c = a·b. An operand is along if its lines run along k.
func matrixProduct(t conv.Type, batches int, a matrix, aAlong bool, b matrix, bAlong bool, c matrix) product {
	rows, columns, depth := int(c.lines), int(c.length), int(a.lines)
	if aAlong {
		depth = int(a.length)
	}
	loader := map[bool]string{true: "AlongLoader", false: "AcrossLoader"}
	return product{
		rows: rows, columns: columns, depth: depth, batches: batches, phases: 1, density: 1,
		gathers: a.wide&b.wide == 0, scatters: c.wide == 0,
		bytes:     productOf(batches, t.Size()) * (productOf(rows+columns, depth) + productOf(rows, columns)),
		operation: operation{name: fmt.Sprintf("Gemm<%s, %s>", loader[aAlong], loader[bAlong])},
		helpers:   operation{name: "GemmResult"}, shapeType: "GemmShape", files: []string{"product", "matrix"},
		shape: func(t tiling) []byte { return kernel.Args(&gemmShape{t, int32(depth), a, b, c}) },
	}
}
