package solver

import "github.com/findconv/findconv/internal/conv"

// pointwise is the GEMM on the tensors as they lie, with the examples side by side.
func pointwise(m machine, p conv.Problem) []setting {
	if !isPointwise(p, 0) || !isPointwise(p, 1) || !isPointwise(p, 2) {
		return nil
	}
	return productSettings(m, p, (*schedule).pointwise)
}

func (s *schedule) pointwise(p conv.Problem, b blocking, o operands) {
	s.indexTensors(p)
	channels, filters := p.C/p.Groups, p.K/p.Groups
	x, y := channelMatrix(p, conv.X), channelMatrix(p, conv.Y)
	w := contiguous(filters, channels, channels, filters*channels)
	o.a, o.b = o.b, o.a
	switch p.Pass {
	case conv.Forward:
		s.multiply(matrixProduct(p.Type, p.Groups, w, true, x, false, y), b.accurate(channels), o)
	case conv.BackwardData:
		s.multiply(matrixProduct(p.Type, p.Groups, w, false, y, false, x), b.accurate(filters), o)
	case conv.BackwardWeights:
		s.multiply(matrixProduct(p.Type, p.Groups, y, true, x, true, w), b.accurate(anyLength), o)
	}
}
