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

// harness holds the guarded buffers of one check. After a failure its methods do
// nothing, and err keeps the first.
type harness struct {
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

func newHarness(device driver.Device) (*harness, error) {
	stream, err := device.Stream()
	return &harness{device: device, stream: stream}, err
}

func (h *harness) close() {
	h.stream.Close()
	for _, g := range h.buffers {
		h.device.Free(g.block)
	}
}

// operand returns a buffer that holds data, and must still hold it after the run.
func (h *harness) operand(name string, data []byte, t conv.Type) *guarded {
	return h.add(&guarded{name: name, start: h.tensorStart(t)}, data)
}

// result returns a writable buffer that holds data.
func (h *harness) result(data []byte, t conv.Type) *guarded {
	return h.add(&guarded{name: "the result", start: h.tensorStart(t), writable: true}, data)
}

func (h *harness) workspace(size int) *guarded {
	return h.add(&guarded{name: "the workspace", start: guardBytes, writable: true}, poisoned(size))
}

// tensorStart gives a tensor no more alignment than the contract promises.
func (h *harness) tensorStart(t conv.Type) int {
	if h.device.Info().Host {
		return guardBytes + t.Size()
	}
	return guardBytes
}

func (h *harness) add(g *guarded, data []byte) *guarded {
	if h.err != nil {
		return g
	}
	g.image = poisoned(g.start + len(data) + guardBytes)
	copy(g.image[g.start:], data)
	g.block, h.err = h.device.Alloc(len(g.image))
	if h.err == nil {
		g.Buffer = g.block.Slice(g.start, len(data))
		h.buffers = append(h.buffers, g)
		h.err = h.stream.Upload(g.block, g.image)
	}
	return g
}

// run enqueues the work, fills into from the result, and checks that nothing else was written.
func (h *harness) run(enqueue func() error, result *guarded, into []byte) error {
	if h.err != nil {
		return h.err
	}
	if err := enqueue(); err != nil {
		return err
	}
	for _, g := range h.buffers {
		after := make([]byte, len(g.image))
		if err := h.stream.Download(after, g.block); err != nil {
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
