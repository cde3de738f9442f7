package solver

import "github.com/findconv/findconv/internal/conv"

// mostTransformedBytes is about the most workspace that Winograd takes, if its batch can be cut.
// That much fills any GPU, so more would only add to a training step's memory.
const mostTransformedBytes = 512 << 20

// inSlices writes a setting once for each slice of a batch that is too large for 32-bit
// indices, or for its workspace. The slices take turns with the workspace. Each gives a
// whole filter gradient, and those are summed at the end.
func (s *schedule) inSlices(p conv.Problem, c setting, o operands) {
	exampleLen := max(p.Len(conv.X), p.Len(conv.Y)) / p.N
	count := conv.CeilDiv(p.N, max(s.sliceLen/exampleLen, 1))
	if count == 1 {
		c.write(s, p, o)
		return
	}
	each := conv.CeilDiv(p.N, count)
	count = conv.CeilDiv(p.N, each)
	var steps [3]int
	steps[conv.X], steps[conv.Y] = p.Bytes(conv.X)/p.N*each, p.Bytes(conv.Y)/p.N*each
	whole := o
	if p.Pass == conv.BackwardWeights {
		whole.partials = s.reserve(count, p.Len(conv.W))
		o.c, steps[conv.W] = whole.partials, p.Bytes(conv.W)
	}
	kept := s.reserved
	for done := 0; done < p.N && !s.tooLarge; done += each {
		slice := p
		slice.N = min(each, p.N-done)
		c.write(s, slice, o)
		s.release(kept)
		o.a.offset += steps[p.Pass.Operands()[0]]
		o.b.offset += steps[p.Pass.Operands()[1]]
		o.c.offset += steps[p.Pass.Result()]
	}
	if p.Pass == conv.BackwardWeights {
		s.sumArrays(count, p.Len(conv.W), whole)
	}
}
