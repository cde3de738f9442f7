package find

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/testbench"
)

const (
	largePartBytes = 768 << 20
	// On the CPU a part has threadPartBytes for each thread, and at most hostPartBytes.
	threadPartBytes, hostPartBytes = 12 << 20, 72 << 20
)

// partLimits bounds the part of a problem that a benchmark runs. A GPU's limits are high, so that
// it mostly times and verifies the very kernel that it will use.
type partLimits struct {
	bytes   int
	time    time.Duration // of one run
	flop    float64       // of one run, where there is no estimate of its time
	threads int           // that share the work of a solver's Cost
}

func limitsOn(device driver.DeviceInfo) partLimits {
	if !device.Host {
		return partLimits{bytes: largePartBytes, time: 20 * time.Millisecond, flop: 2e11, threads: 1}
	}
	threads := max(device.Threads, 1)
	return partLimits{
		bytes: min(threads, hostPartBytes/threadPartBytes) * threadPartBytes,
		time:  3 * time.Millisecond, flop: 4e8 * float64(threads), threads: threads,
	}
}

// forPolicy raises the limits for tuning, since many settings are listed only for the problem's own size.
func (l partLimits) forPolicy(p policy) partLimits {
	if p.tune {
		l.bytes = largePartBytes
		return l.lengthened(25)
	}
	return l
}

func (l partLimits) lengthened(times int) partLimits {
	l.bytes = max(l.bytes, min(times, hostPartBytes/l.bytes)*l.bytes)
	l.time, l.flop = time.Duration(times)*l.time, float64(times)*l.flop
	return l
}

// Part returns as much of a problem as a search would time a solver on.
func Part(device driver.DeviceInfo, s driver.Solver, p conv.Problem) conv.Problem {
	return limitsOn(device).part(p, []driver.Solver{s})
}

// TuningBytes returns the most that the tensors take while a problem is tuned.
func TuningBytes(p conv.Problem) int {
	return min(p.Bytes(conv.X)+p.Bytes(conv.Y), largePartBytes) + min(p.Bytes(conv.W), 2*largePartBytes)
}

// part halves a problem until the first solver is within the limits, as long as all the solvers apply.
func (l partLimits) part(p conv.Problem, solvers []driver.Solver) conv.Problem {
	allApply := func(p conv.Problem) bool {
		return !slices.ContainsFunc(solvers, func(s driver.Solver) bool { return !ask(s.Applies, p) })
	}
	for {
		tooBig := p.Bytes(conv.X)+p.Bytes(conv.Y) > l.bytes || p.Bytes(conv.W) > 2*l.bytes
		if !tooBig && ask(solvers[0].Cost, p) <= l.time*time.Duration(l.threads) {
			return p
		}
		halves := smaller(p, tooBig)
		i := slices.IndexFunc(halves, allApply)
		if i < 0 {
			return p
		}
		p = halves[i]
	}
}

// ask calls a solver's method, and returns the zero value if that panics, which stops the halving.
func ask[T any](method func(conv.Problem) T, p conv.Problem) (answer T) {
	_ = testbench.Protect(func() error {
		answer = method(p)
		return nil
	})
	return answer
}

// minHalvedAxis is the shortest axis worth halving: on a shorter one, edges and partial tiles dominate the time.
const minHalvedAxis = 24

// smaller lists the problems of about half the size, the most alike first.
func smaller(p conv.Problem, cutChannels bool) (list []conv.Problem) {
	if p.N > 1 {
		q := p
		q.N = conv.CeilDiv(p.N, 2)
		list = append(list, q)
	}
	// The width goes last, since kernels run along it.
	for axis := range p.Out {
		q, cut := p, p.Out[axis]/2
		q.Out[axis] -= cut
		q.In[axis] -= cut * p.Stride[axis]
		if p.Out[axis] >= minHalvedAxis && q.In[axis] > 0 {
			list = append(list, q)
		}
	}
	if !cutChannels {
		return list
	}
	q := p
	switch {
	case p.Groups > 1:
		q.Groups = conv.CeilDiv(p.Groups, 2)
		q.C, q.K = p.C/p.Groups*q.Groups, p.K/p.Groups*q.Groups
	case p.C > p.K:
		q.C = conv.CeilDiv(p.C, 2)
	case p.K > 1:
		q.K = conv.CeilDiv(p.K, 2)
	default:
		return list
	}
	return append(list, q)
}
