package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/pkg/errors"
)

const (
	comparedSteps = 4
	lossTolerance = 1e-3
	// settling lets the last side's threads stop spinning.
	settling = 20 * time.Millisecond
)

// side is findconv, or PyTorch in one layout, on one model.
type side struct {
	worker  *worker
	request request
	started answer
	peak    int
	times   []float64
	err     error
}

func batchShape(d models.Definition) []int {
	size := d.GPUBatch
	if onCPU() {
		size = d.CPUBatch
	}
	return append([]int{cmp.Or(*batch, size)}, d.Example...)
}

// ask does nothing once the side has failed, so that the others can still be timed.
func (s *side) ask(do string) (a answer) {
	if s.err == nil {
		s.request.Do = do
		a, s.err = s.worker.ask(s.request)
		s.peak = max(s.peak, a.Peak)
	}
	return a
}

func (s *side) turn() {
	time.Sleep(settling)
	times := s.ask(doTurn).Times
	// The first step finds the caches cold and the clocks low. That is nothing to a step that fills most of a turn.
	if len(times) > 2 {
		times = times[1:]
	}
	s.times = append(s.times, times...)
}

// median returns the milliseconds of a step, or 0 if the side has failed.
func (s *side) median() float64 {
	if s.err != nil || len(s.times) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(s.times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// result holds every side's figures for one model.
type result struct {
	model string
	batch int
	ours  *side
	peers []*side // channels-first and channels-last, unless we run alone
}

func (r result) sides() []*side { return append([]*side{r.ours}, r.peers...) }

func (s *session) measure(d models.Definition) (r result, err error) {
	shape := batchShape(d)
	newSide := func(w *worker, channelsLast bool) *side {
		steps := comparedSteps
		if channelsLast { // not compared; the second step is the first with the solver's state in memory
			steps = 2
		}
		return &side{worker: w, request: request{
			Model: d.Name, Shape: shape, ChannelsLast: channelsLast, Steps: steps, Seconds: turn.Seconds(),
		}}
	}
	ours, err := s.startOurs(s.cache)
	if err != nil {
		return r, err
	}
	defer ours.stop()
	r = result{model: d.Name, batch: shape[0], ours: newSide(ours, false)}
	for _, channelsLast := range []bool{false, true} {
		if *alone {
			break
		}
		peer, err := s.startPeer()
		if err != nil {
			return r, err
		}
		defer s.releasePeer(peer)
		r.peers = append(r.peers, newSide(peer, channelsLast))
	}
	if err := ours.ready(); err != nil {
		return r, err
	}
	for _, peer := range r.peers {
		if err := peer.worker.ready(); err != nil {
			return r, errors.WithMessage(err, peerHint)
		}
	}

	// Both sides time their kernels in the first step, so from here on only one works at a time.
	for _, side := range r.sides() {
		side.started = side.ask(doStart)
	}
	for range *turns {
		for _, side := range r.sides() {
			side.turn()
		}
	}
	return r, nil
}

// fasterPeer returns PyTorch in its better layout, or nil unless both layouts were timed.
func (r result) fasterPeer() *side {
	if len(r.peers) == 0 || r.peers[0].median() == 0 || r.peers[1].median() == 0 {
		return nil
	}
	return slices.MinFunc(r.peers, func(a, b *side) int { return cmp.Compare(a.median(), b.median()) })
}

// compare returns how far our first steps are from those of PyTorch in our layout, and an error if that is too far.
func (r result) compare() (models.Difference, error) {
	got, want := r.ours.started, r.peers[0].started
	apart, err := got.Compare(want.Record)
	switch {
	case err != nil:
		return apart, err
	case apart.Loss > lossTolerance:
		return apart, errors.Errorf("the first losses are %v, and PyTorch's are %v", got.Losses, want.Losses)
	case apart.Gradient > models.GradientTolerance:
		i := apart.Parameter
		return apart, errors.Errorf("the first gradient of %s has the norm and dot product %v, and PyTorch's has %v",
			got.Names[i], got.Gradients[i], want.Gradients[i])
	}
	return apart, nil
}
