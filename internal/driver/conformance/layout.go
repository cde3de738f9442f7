package conformance

import "github.com/findconv/findconv/internal/conv"

// inBothLayouts follows the problems with a channels-last form of each that can have one.
func inBothLayouts(problems []conv.Problem) []conv.Problem {
	for _, p := range problems {
		if p.Pass != conv.BackwardWeights {
			p.ChannelsLast = true
			problems = append(problems, p)
		}
	}
	return problems
}

func channelsFirst(p conv.Problem) conv.Problem {
	p.ChannelsLast = false
	return p
}

// transposed transposes each of a batch of matrices.
func transposed[T conv.Float](batch []T, rows, columns int) []T {
	result := make([]T, len(batch))
	for start := 0; start < len(batch); start += rows * columns {
		for i := range rows {
			for j, v := range batch[start+i*columns:][:columns] {
				result[start+j*rows+i] = v
			}
		}
	}
	return result
}
