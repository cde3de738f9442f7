package conformance

import (
	"bytes"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

const (
	// poison repeated is a NaN in both types, so a stray read spoils the result.
	poison     = 0xFF
	guardBytes = 4 * driver.Alignment
)

// rig holds the guarded buffers of one check. After a failure its methods do
// nothing, and err keeps the first.
type rig struct {
	device  driver.Device
	stream  driver.Stream
	buffers []*guarded
	err     error
}

// guarded is a buffer with poison on both sides.
type guarded struct {
	driver.Buffer
	name     string
	block    driver.Buffer
	image    []byte // the block as uploaded
	start    int
	writable bool
}

func newRig(device driver.Device) (*rig, error) {
	stream, err := device.Stream()
	return &rig{device: device, stream: stream}, err
}

func (r *rig) close() {
	r.stream.Close()
	for _, g := range r.buffers {
		r.device.Free(g.block)
	}
}

// operand returns a buffer that holds data, and must still hold it after the run.
func (r *rig) operand(name string, data []byte, t conv.Type) *guarded {
	return r.add(&guarded{name: name, start: r.tensorStart(t)}, data)
}

// result returns a writable buffer that holds data.
func (r *rig) result(data []byte, t conv.Type) *guarded {
	return r.add(&guarded{name: "the result", start: r.tensorStart(t), writable: true}, data)
}

func (r *rig) workspace(size int) *guarded {
	return r.add(&guarded{name: "the workspace", start: guardBytes, writable: true}, poisoned(size))
}

// tensorStart gives a tensor no more alignment than the contract promises.
func (r *rig) tensorStart(t conv.Type) int {
	if r.device.Info().Host {
		return guardBytes + t.Size()
	}
	return guardBytes
}

func (r *rig) add(g *guarded, data []byte) *guarded {
	if r.err != nil {
		return g
	}
	g.image = poisoned(g.start + len(data) + guardBytes)
	copy(g.image[g.start:], data)
	g.block, r.err = r.device.Alloc(len(g.image))
	if r.err == nil {
		g.Buffer = g.block.Slice(g.start, len(data))
		r.buffers = append(r.buffers, g)
		r.err = r.stream.Upload(g.block, g.image)
	}
	return g
}

// run enqueues the work, fills into from the result, and checks that nothing else was written.
func (r *rig) run(enqueue func() error, result *guarded, into []byte) error {
	if r.err != nil {
		return r.err
	}
	if err := enqueue(); err != nil {
		return err
	}
	for _, g := range r.buffers {
		after := make([]byte, len(g.image))
		if err := r.stream.Download(after, g.block); err != nil {
			return err
		}
		end := g.start + g.Size()
		switch {
		case !bytes.Equal(after[:g.start], g.image[:g.start]):
			return errors.Errorf("wrote before the start of %s", g.name)
		case !bytes.Equal(after[end:], g.image[end:]):
			return errors.Errorf("wrote past the end of %s", g.name)
		case !g.writable && !bytes.Equal(after, g.image):
			return errors.Errorf("changed %s", g.name)
		case g == result:
			copy(into, after[g.start:end])
		}
	}
	return nil
}

func poisoned(size int) []byte { return bytes.Repeat([]byte{poison}, size) }
