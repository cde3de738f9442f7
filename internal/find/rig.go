package find

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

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
	// productVariance is that of the product of two seeded values.
	productVariance = 1.0 / 9
	// chunkBytes is how much is copied to or from the device at a time.
	chunkBytes = 1 << 20
)

// pattern is one period of an operand's seeded values. Repeating it fills a tensor
// at the speed of a copy, and the reference needs no tensor on the host. Periods are
// distinct primes, so no error in an index is likely to land on the same value.
type pattern []float64

var patterns = sync.OnceValue(func() [3]pattern {
	return [...]pattern{
		conv.SeededSlice[float64](1, 65521), conv.SeededSlice[float64](2, 65519), conv.SeededSlice[float64](3, 4093),
	}
})

func (p pattern) at(i int) float64 { return p[i%len(p)] }

// bytes returns as much of a period as a buffer of the given size takes.
func (p pattern) bytes(t conv.Type, size int) []byte {
	p = p[:min(len(p), size/t.Size())]
	if t == conv.Float64 {
		return driver.Bytes(p)
	}
	narrow := make([]float32, len(p))
	for i, v := range p {
		narrow[i] = float32(v)
	}
	return driver.Bytes(narrow)
}

// dot sums a run of products of the first two patterns.
func dot(run conv.Run) (sum float64) {
	a, b := patterns()[0], patterns()[1]
	i, stepA := run.A%len(a), run.StepA%len(a)
	j, stepB := run.B%len(b), run.StepB%len(b)
	for range run.Count {
		sum += a[i] * b[j]
		if i += stepA; i >= len(a) {
			i -= len(a)
		}
		if j += stepB; j >= len(b) {
			j -= len(b)
		}
	}
	return sum
}

// layout describes a heat's data to a rig.
type layout struct {
	elementType conv.Type
	tolerance   float64
	operands    [3]int // elements of the two factors and the bias, which hold the patterns
	result      int    // elements that the result spans
	outputs     int    // of which so many are written
	termsEach   int    // at most
	// reference computes one of the outputs.
	reference func(output int) sample
}

// sample is the right value of one element of the result.
type sample struct {
	index int
	want  float64
	terms int
}

// runner enqueues a plan on a rig's buffers.
type runner func(r *rig, workspace driver.Buffer) error

// rig is a heat's data on the device.
type rig struct {
	layout
	device  driver.Device
	stream  driver.Stream
	inputs  [3]driver.Buffer
	output  driver.Buffer
	samples []sample
}

func newRig(device driver.Device, l layout) (*rig, error) {
	stream, err := device.Stream()
	if err != nil {
		return nil, err
	}
	r := &rig{layout: l, device: device, stream: stream}
	if err := r.allocate(); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rig) allocate() (err error) {
	for i, elements := range r.operands {
		if r.inputs[i], err = r.device.Alloc(elements * r.elementType.Size()); err != nil {
			return err
		}
	}
	if r.output, err = r.device.Alloc(r.result * r.elementType.Size()); err != nil {
		return err
	}
	return r.reset()
}

func (r *rig) close() {
	r.stream.Close()
	for _, b := range append(r.inputs[:], r.output) {
		r.free(b)
	}
}

func (r *rig) free(b driver.Buffer) {
	if b.Size() > 0 {
		r.device.Free(b)
	}
}

// reset seeds the operands and poisons the result.
func (r *rig) reset() error {
	for i, b := range r.inputs {
		if err := r.fill(b, patterns()[i].bytes(r.elementType, b.Size())); err != nil {
			return err
		}
	}
	return r.poison(r.output)
}

// poison fills a buffer with bytes that are a NaN of either type.
func (r *rig) poison(b driver.Buffer) error {
	return r.fill(b, bytes.Repeat([]byte{0xFF}, min(b.Size(), chunkBytes)))
}

func (r *rig) fill(b driver.Buffer, period []byte) error {
	for offset := 0; offset < b.Size(); offset += len(period) {
		size := min(len(period), b.Size()-offset)
		if err := r.stream.Upload(b.Slice(offset, size), period[:size]); err != nil {
			return err
		}
	}
	return nil
}

// withWorkspace lends scratch memory until the work that use adds is done.
func (r *rig) withWorkspace(size int, use func(driver.Buffer) error) error {
	workspace, err := r.device.Alloc(size)
	if err != nil {
		return err
	}
	defer r.free(workspace)
	err = protect(func() error { return use(workspace) })
	if late := r.stream.Wait(); err == nil {
		err = late
	}
	return err
}

func (r *rig) time(run runner, workspace, repeats int) (elapsed time.Duration, err error) {
	err = r.withWorkspace(workspace, func(b driver.Buffer) (err error) {
		elapsed, err = r.stream.Time(func() error {
			for range repeats {
				if err := protect(func() error { return run(r, b) }); err != nil {
					return err
				}
			}
			return nil
		})
		return err
	})
	return elapsed, err
}

// mismatch is the error for wrong numbers.
type mismatch string

func (m mismatch) Error() string { return string(m) }

// verify runs a plan on fresh data, which an earlier contender may have spoilt, and checks its result.
func (r *rig) verify(run runner, workspace int) error {
	if err := r.reset(); err != nil {
		return err
	}
	err := r.withWorkspace(workspace, func(b driver.Buffer) error {
		if err := r.poison(b); err != nil {
			return err
		}
		return run(r, b)
	})
	switch {
	case err != nil:
		return err
	case r.elementType == conv.Float32:
		return compare[float32](r)
	}
	return compare[float64](r)
}

// compare checks the sampled outputs, and that every output was written and nothing else.
//
// The error is measured against the size that the sums are expected to have, since
// the size that a few do have can be near zero by chance.
func compare[T conv.Float](r *rig) error {
	var squaredError, variance float64
	samples, written := r.sampled(), 0
	size := r.elementType.Size()
	chunk := make([]T, min(r.result, chunkBytes/size))
	for start := 0; start < r.result; start += len(chunk) {
		chunk = chunk[:min(len(chunk), r.result-start)]
		if err := r.stream.Download(driver.Bytes(chunk), r.output.Slice(start*size, len(chunk)*size)); err != nil {
			return err
		}
		for _, v := range chunk {
			if v*0 == 0 { // finite
				written++
			}
		}
		for ; len(samples) > 0 && samples[0].index < start+len(chunk); samples = samples[1:] {
			s := samples[0]
			difference := float64(chunk[s.index-start]) - s.want
			squaredError += difference * difference
			variance += max(float64(max(s.terms, 1))*productVariance, s.want*s.want)
		}
	}
	if written != r.outputs {
		return mismatch(fmt.Sprintf("wrote %d finite numbers, where there are %d outputs", written, r.outputs))
	}
	if relative := math.Sqrt(squaredError / variance); !(relative <= sampleSlack*r.tolerance) {
		return mismatch(fmt.Sprintf("relative error is %.3g, where %g is allowed", relative, r.tolerance))
	}
	return nil
}

// sampled returns the first output, the last, and one from each of the equal stretches between, in order.
func (r *rig) sampled() []sample {
	if r.samples != nil {
		return r.samples
	}
	count := min(max(sampledTerms/r.termsEach, minSamples), maxSamples, r.outputs)
	rng := rand.New(rand.NewPCG(uint64(r.outputs), 0))
	r.samples = append(r.samples, r.reference(0))
	for i := range count {
		lo, hi := i*r.outputs/count, (i+1)*r.outputs/count
		r.samples = append(r.samples, r.reference(lo+rng.IntN(hi-lo)))
	}
	r.samples = append(r.samples, r.reference(r.outputs-1))
	return r.samples
}
