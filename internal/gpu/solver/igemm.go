package solver

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/gpu/kernel"
)

// igemmShape mirrors IgemmShape in igemm.hip.
type igemmShape struct {
	tiling         tiling
	window         window
	left           matrix
	points         int32
	paddedChannels divisor
}

// igemm is the implicit GEMM.
func igemm(m machine, p conv.Problem) []setting {
	if !hasSmallSteps(p) {
		return nil
	}
	return productSettings(m, p, (*schedule).igemm)
}

func igemmAtomic(m machine, p conv.Problem) []setting {
	if p.Pass != conv.BackwardWeights || !hasSmallSteps(p) {
		return nil
	}
	return productSettings(m, p, func(s *schedule, p conv.Problem, b blocking, o operands) {
		b.atomic = true
		s.igemm(p, b, o)
	})
}

func (s *schedule) igemm(p conv.Problem, b blocking, o operands) {
	s.indexWindows(p, 0)
	if s.tooLarge {
		return
	}
	job := igemmProduct(p, b)
	if p.Pass == conv.BackwardWeights {
		o.a, o.b = o.b, o.a
		s.multiply(job, b.accurate(anyLength), o)
		return
	}
	o.a, o.b = s.packFilter(p, b, o), o.a
	s.multiply(job, b.accurate(job.depth), o)
}

// igemmProduct returns the pass as a product.
func igemmProduct(p conv.Problem, b blocking) product {
	w, run := windowOf(p), igemmRun(p, b)
	channels := conv.RoundUp(int(w.channels), run)
	unfolded := channels * w.taps()
	shape := igemmShape{window: w, points: int32(w.points()), paddedChannels: divisorOf(channels)}
	job := product{
		rows: int(w.rows), batches: p.Groups, phases: w.phases(), density: w.density(), bytes: tensorBytes(p),
		gathers: true, scatters: p.Pass == conv.BackwardWeights || w.phases() > 1 || w.resultPlane%4 != 0,
		shapeType: "IgemmShape", files: []string{"product", "matrix", "window", "igemm"},
		shape: func(t tiling) []byte {
			tiled := shape
			tiled.tiling = t
			return kernel.Args(&tiled)
		},
	}
	name := "Correlate"
	if p.Pass == conv.BackwardWeights {
		name, job.columns, job.depth = "FilterGradient", unfolded, w.points()
		shape.left = channelMatrix(p, conv.Y)
	} else {
		job.columns, job.depth = w.points(), unfolded
		// A step's slab of the packed filter is contiguous.
		length := conv.RoundUp(unfolded, b.depth)
		shape.left = segmented(job.rows, length, b.depth, job.rows*length, b.depth, job.rows*b.depth)
	}
	ragged := flag(channels != int(w.channels))
	job.operation = operation{name, append(w.defines(p), define("RUN", run), define("RAGGED", ragged))}
	job.helpers = operation{name, []string{"FIRST_AXIS=0", "PHASED=1", define("RUN", run), "RAGGED=1"}}
	return job
}

// ofListed narrows an implicit GEMM to the points in the DirectOutputs, whose lists hold so many.
func (p product) ofListed(capacity int) product {
	p.bytes *= float64(capacity) / float64(p.columns)
	p.operation.name, p.columns, p.scatters, p.listed = "CorrelateListed", capacity, true, true
	return p
}

// igemmRun returns the longest run that a thread can load and that pads the channels little.
func igemmRun(p conv.Problem, b blocking) int {
	const shortest, mostWaste = 4, 1.1
	padded := func(run int) float64 { return float64(conv.RoundUp(sourceChannels(p), run)) }
	run := min(b.depth*b.columns/b.threads(), b.depth)
	for run > shortest && padded(run) > mostWaste*padded(shortest) {
		run /= 2
	}
	return run
}

// packFilter adds the launch that lays out the filter, o.b, as the product's left operand. It returns where.
func (s *schedule) packFilter(p conv.Problem, b blocking, o operands) place {
	job := igemmProduct(p, b)
	lines, length := job.batches*job.phases*job.rows, conv.RoundUp(job.depth, b.depth)
	channels := conv.RoundUp(sourceChannels(p), igemmRun(p, b))
	packed := s.reserve(lines, length)
	s.add(launch{
		Spec: kernel.Spec{
			Name: "packFilter", Sources: sources(append([]string{"unit"}, job.files...)...), ArgsType: job.shapeType,
			Defines: job.helpers.defines, Threads: s.helperThreads,
		},
		operands: o.between(o.b, place{}, packed), shape: job.shape(job.tiling(1)),
		blocks:  conv.CeilDiv(lines*channels, s.helperThreads),
		seconds: func() float64 { return s.moving(weights.packPasses * productOf(lines, length, s.element.Size())) },
	})
	return packed
}
