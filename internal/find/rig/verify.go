package rig

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

const (
	// The reference is computed for between minSamples and maxSamples outputs, as many as sampledTerms products allow.
	minSamples   = 32
	maxSamples   = 1024
	sampledTerms = 1 << 19
	// sampleSlack widens the tolerance, which is stated for a whole tensor, for a sample of it.
	sampleSlack = 2
)

// Mismatch is the error for wrong numbers.
type Mismatch string

func (m Mismatch) Error() string { return string(m) }

// Verify runs a subject on fresh data, since an earlier one may have spoilt it, and
// compares sampled outputs with the float64 reference.
func (r *Rig) Verify(s Subject) error {
	if err := r.reset(); err != nil {
		return err
	}
	err := r.withWorkspace(s, func(workspace driver.Buffer) error {
		if err := r.poison(workspace); err != nil {
			return err
		}
		return s.enqueue(r, workspace)
	})
	switch {
	case err != nil:
		return err
	case r.layout.elementType == conv.Float32:
		return compare[float32](r)
	}
	return compare[float64](r)
}

// compare checks the samples, and that every output was written and nothing else.
//
// The error is measured against the size that the sums are expected to have, since
// the size that a few do have can be near zero by chance.
func compare[T conv.Float](r *Rig) error {
	var squaredError, squaredSize float64
	l, samples, written := r.layout, r.sampled(), 0
	size := l.elementType.Size()
	chunk := make([]T, min(l.result, chunkBytes/size))
	for start := 0; start < l.result; start += len(chunk) {
		chunk = chunk[:min(len(chunk), l.result-start)]
		if err := r.stream.Download(driver.Bytes(chunk), r.output.Slice(start*size, len(chunk)*size)); err != nil {
			return err
		}
		written += countFinite(chunk)
		for ; len(samples) > 0 && samples[0].index < start+len(chunk); samples = samples[1:] {
			s := samples[0]
			difference := float64(chunk[s.index-start]) - s.want
			squaredError += difference * difference
			squaredSize += max(s.variance, s.want*s.want)
		}
	}
	if written != l.outputs {
		return Mismatch(fmt.Sprintf("wrote %d finite numbers, where there are %d outputs", written, l.outputs))
	}
	if relative := math.Sqrt(squaredError / squaredSize); !(relative <= sampleSlack*l.tolerance) {
		return Mismatch(fmt.Sprintf("relative error is %.3g, where %g is allowed", relative, l.tolerance))
	}
	return nil
}

func countFinite[T conv.Float](values []T) (count int) {
	for _, v := range values {
		if v*0 == 0 {
			count++
		}
	}
	return count
}

// sampled returns the first output, the last, and one from each of the equal stretches between, in order.
func (r *Rig) sampled() []sample {
	if r.samples != nil {
		return r.samples
	}
	l := r.layout
	count := min(max(sampledTerms/l.termsEach, minSamples), maxSamples, l.outputs)
	rng := rand.New(rand.NewPCG(uint64(l.outputs), 0))
	r.samples = append(r.samples, l.reference(0))
	for i := range count {
		lo, hi := i*l.outputs/count, (i+1)*l.outputs/count
		r.samples = append(r.samples, l.reference(lo+rng.IntN(hi-lo)))
	}
	r.samples = append(r.samples, l.reference(l.outputs-1))
	return r.samples
}
