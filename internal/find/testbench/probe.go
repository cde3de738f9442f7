package testbench

import (
	"fmt"
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// Probed returns a convolution's subject for which Verify also tries a NaN, and equal terms. It is for
// another library's algorithms, whose kernels we can neither read nor test ahead of time.
func (s Subject) Probed(p conv.Problem) Subject {
	s.probed = &p
	return s
}

// probe runs a subject on the hard data, and leaves the seeded operands in place.
func probe[T conv.Float](b *Bench, subject Subject) error {
	failure := probeNaN[T](b, subject)
	if failure == nil {
		failure = probeEqualTerms[T](b, subject)
	}
	if err := b.reset(); err != nil {
		return err
	}
	return failure
}

// probeNaN checks that one NaN spoils just as many outputs as have it in their window. More are spoilt by a
// transform, and by a kernel that treats several groups as one, with zeros in the filter.
func probeNaN[T conv.Float](b *Bench, subject Subject) error {
	p := *subject.probed
	element, want := spoilable(p)
	nan := driver.Bytes([]T{T(math.NaN())})
	if err := b.stream.Upload(b.inputs[0].Slice(element*len(nan), len(nan)), nan); err != nil {
		return err
	}
	spoilt := 0
	err := runAndRead(b, subject, func(_ int, chunk []T) { spoilt += len(chunk) - countFinite(chunk) })
	if err == nil && spoilt != want {
		return Mismatch(fmt.Sprintf("a NaN reached %d outputs, where %d have it in their window", spoilt, want))
	}
	return err
}

// spoilable returns an element of the first operand that the middle of the filter meets
// in the middle of the last image, and how many outputs have it among their terms.
func spoilable(p conv.Problem) (element, outputs int) {
	role := p.Pass.Operands()[0]
	size, outputs := p.In, p.K/p.Groups
	if role == conv.Y {
		size, outputs = p.Out, p.C/p.Groups
	}
	pixel := 0
	for axis := range size {
		out := p.Out[axis] / 2
		lo, hi := p.Taps(axis, out)
		at, met := out, hi-lo
		if role == conv.X {
			at = min(max(out*p.Stride[axis]-p.Pad[axis]+(lo+hi)/2*p.Dilation[axis], 0), size[axis]-1)
			met = windowsOver(p, axis, at)
		}
		pixel, outputs = pixel*size[axis]+at, outputs*met
	}
	return p.Len(role) - size.Volume() + pixel, outputs
}

// windowsOver counts the windows along an axis that hold a place of the input. Each meets it with another tap.
func windowsOver(p conv.Problem, axis, at int) (count int) {
	for tap := range p.Filter[axis] {
		start := at + p.Pad[axis] - tap*p.Dilation[axis]
		if start >= 0 && start%p.Stride[axis] == 0 && start/p.Stride[axis] < p.Out[axis] {
			count++
		}
	}
	return count
}

// probeEqualTerms checks the sampled outputs on constant operands. Every addition
// then rounds the same way, so a long running sum drifts out of the tolerance.
func probeEqualTerms[T conv.Float](b *Bench, subject Subject) error {
	p, value := *subject.probed, T(0.7)
	period := make([]T, chunkBytes/p.Type.Size())
	for i := range period {
		period[i] = value
	}
	for _, buffer := range b.inputs {
		if err := b.fill(buffer, driver.Bytes(period)); err != nil {
			return err
		}
	}
	var got []T
	var want []float64
	samples := b.sampled()
	err := runAndRead(b, subject, func(start int, chunk []T) {
		for ; len(samples) > 0 && samples[0].index < start+len(chunk); samples = samples[1:] {
			terms := 0
			p.Terms(samples[0].index, func(run conv.Run) { terms += run.Count })
			sum := float64(terms) * float64(value) * float64(value)
			if p.Bias {
				sum += float64(value)
			}
			got, want = append(got, chunk[samples[0].index-start]), append(want, sum)
		}
	})
	if relative, most := conv.RelativeError(got, want), p.Tolerance(); err == nil && relative > most {
		return Mismatch(fmt.Sprintf("relative error on equal terms is %.3g, where %g is allowed", relative, most))
	}
	return err
}

// runAndRead runs a subject once, and hands over its result in order.
func runAndRead[T conv.Float](b *Bench, subject Subject, read func(start int, chunk []T)) error {
	if _, err := b.Time(subject, 1); err != nil {
		return err
	}
	return readResult(b, read)
}
