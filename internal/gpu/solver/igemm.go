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
	if s.indexWindows(p, 0); s.tooLarge {
		return
	}
	w := windowOf(p)
	run := runLength(int(w.channels), b)
	channels := conv.RoundUp(int(w.channels), run)
	unfolded := channels * w.taps()
	shape := igemmShape{window: w, points: int32(w.points()), paddedChannels: divisorOf(channels)}
	job := product{
		rows: int(w.rows), batches: p.Groups, phases: w.phases(), density: w.density(), bytes: tensorBytes(p),
		gathers: true, scatters: p.Pass == conv.BackwardWeights || w.phases() > 1 || w.resultPlane%4 != 0,
		shapeType: "IgemmShape", files: []string{"product", "matrix", "window", "igemm"},
		operation: operation{defines: append(w.defines(p), define("RUN", run), define("RAGGED", flag(channels != int(w.channels))))},
		helpers:   operation{defines: []string{"FIRST_AXIS=0", "PHASED=1", define("RUN", run), "RAGGED=1"}},
		shape: func(t tiling) []byte {
			tiled := shape
			tiled.tiling = t
			return kernel.Args(&tiled)
		},
	}
	o.a, o.b = o.b, o.a
	if p.Pass == conv.BackwardWeights {
		job.operation.name, job.columns, job.depth = "FilterGradient", unfolded, w.points()
		shape.left, b = channelMatrix(p, conv.Y), b.accurate(anyLength)
	} else {
		job.operation.name, job.columns, job.depth = "Correlate", w.points(), unfolded
		// A step's slab of the packed filter is contiguous.
		length := conv.RoundUp(unfolded, b.depth)
		shape.left = segmented(job.rows, length, b.depth, job.rows*length, b.depth, job.rows*b.depth)
		o.a, b = s.packFilter(job, channels, length, o.a), b.accurate(unfolded)
	}
	job.helpers.name = job.operation.name
	s.multiply(job, b, o)
}

// runLength returns the longest run that a thread can load and that pads the channels little.
func runLength(channels int, b blocking) int {
	const shortest, mostWaste = 4, 1.1
	run := min(b.depth*b.columns/b.threads(), b.depth)
	for run > shortest && float64(conv.RoundUp(channels, run)) > mostWaste*float64(conv.RoundUp(channels, shortest)) {
		run /= 2
	}
	return run
}

func (s *schedule) packFilter(job product, channels, length int, filter place) place {
	lines := job.batches * job.phases * job.rows
	packed := s.reserve(lines, length)
	s.add(launch{
		Spec: kernel.Spec{
			Name: "packFilter", Sources: sources(append([]string{"unit"}, job.files...)...), ArgsType: job.shapeType,
			Defines: job.helpers.defines, Threads: helperThreads,
		},
		operands: between(filter, place{}, packed), shape: job.shape(job.tiling(1)),
		blocks: conv.CeilDiv(lines*channels, helperThreads), seconds: s.moving(productOf(5, lines, length, s.element.Size())),
	})
	return packed
}
