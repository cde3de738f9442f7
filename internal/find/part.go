package find

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/rig"
)

const largeRoomBytes = 768 << 20

// room is the most that a heat may take. A GPU's is large, so that it mostly times
// and verifies the very kernel that it will run.
type room struct {
	bytes int
	time  time.Duration // of one run
	flop  float64       // of one run, where there is no estimate of its time
	// threads divides a solver's Cost.
	threads int
}

func roomOn(device driver.DeviceInfo) room {
	if !device.Host {
		return room{bytes: largeRoomBytes, time: 20 * time.Millisecond, flop: 2e11, threads: 1}
	}
	threads := max(device.Threads, 1)
	return room{bytes: min(threads, 6) * 12 << 20, time: 3 * time.Millisecond, flop: 4e8 * float64(threads), threads: threads}
}

// under widens the room for tuning, since settings are often cut to the problem's size.
func (r room) under(p policy) room {
	if p.tune {
		r.bytes = largeRoomBytes
		return r.longer(25)
	}
	return r
}

func (r room) longer(times int) room {
	r.time, r.flop = time.Duration(times)*r.time, float64(times)*r.flop
	return r
}

// Part returns as much of a problem as a search would time a solver on.
func Part(device driver.DeviceInfo, s driver.Solver, p conv.Problem) conv.Problem {
	return roomOn(device).part(p, []driver.Solver{s})
}

// part halves a problem until the first solver fits the room, as long as all of them apply.
func (r room) part(p conv.Problem, solvers []driver.Solver) conv.Problem {
	allApply := func(p conv.Problem) bool {
		return !slices.ContainsFunc(solvers, func(s driver.Solver) bool { return !ask(s.Applies, p) })
	}
	for {
		tooBig := p.Bytes(conv.X)+p.Bytes(conv.Y) > r.bytes || p.Bytes(conv.W) > 2*r.bytes
		if !tooBig && ask(solvers[0].Cost, p) <= r.time*time.Duration(r.threads) {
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

// ask returns the zero value from a solver that panics, and so stops the halving.
func ask[T any](method func(conv.Problem) T, p conv.Problem) (answer T) {
	_ = rig.Protect(func() error {
		answer = method(p)
		return nil
	})
	return answer
}

// minCut is the shortest axis worth halving: edges and part-filled tiles would rule a shorter one.
const minCut = 24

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
		if p.Out[axis] >= minCut && q.In[axis] > 0 {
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
