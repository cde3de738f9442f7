package solver

import "github.com/findconv/findconv/internal/conv"

// pointwise is the GEMM on the tensors as they lie, with the examples side by side.
func pointwise(m machine, p conv.Problem) []setting {
	if !isPointwise(p, 0) || !isPointwise(p, 1) || !isPointwise(p, 2) {
		return nil
	}
	return productSettings(m, p, (*schedule).pointwise)
}

// productSettings returns a setting for each blocking of an algorithm that is one product.
func productSettings(m machine, p conv.Problem, write func(*schedule, conv.Problem, blocking, operands)) []setting {
	var settings []setting
	for _, b := range m.blockings(p.Type, p.Precision, resultRows(p)) {
		settings = append(settings, setting{
			params: b.String(), family: b.rows * b.columns, departs: b.splitting.factor != 1,
			write: func(s *schedule, p conv.Problem, o operands) { write(s, p, b, o) },
		})
	}
	return settings
}

func (s *schedule) pointwise(p conv.Problem, b blocking, o operands) {
	s.indexTensors(p)
	channels, filters := p.C/p.Groups, p.K/p.Groups
	x, y := channelMatrix(p, conv.X), channelMatrix(p, conv.Y)
	w := contiguous(filters, channels, channels, filters*channels)
	o.a, o.b = o.b, o.a
	switch p.Pass {
	case conv.Forward:
		s.multiply(matrixProduct(p.Type, p.Groups, w, true, x, false, y), b, o)
	case conv.BackwardData:
		s.multiply(matrixProduct(p.Type, p.Groups, w, false, y, false, x), b, o)
	case conv.BackwardWeights:
		s.multiply(matrixProduct(p.Type, p.Groups, y, true, x, true, w), b, o)
	}
}
