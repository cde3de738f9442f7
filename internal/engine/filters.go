package engine

import (
	"bytes"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/parallel"
)

// A filter is kept in at most this many layouts, and beyond the first only while
// they are no more than so many times its size.
const maxLayouts, maxPackedRatio = 2, 5

// Filters holds frozen filters as the CPU's plans pack them, for runners that use the same ones.
// The filters must never change. It is safe for concurrent use, and the zero value is empty.
type Filters struct {
	mu     sync.Mutex
	packed map[driver.Buffer][]driver.Buffer
	named  map[driver.Buffer]map[string]driver.Buffer // what pack gave for each filter, by the layout's name
}

// pack returns a filter as a plan wants it, or nothing if the plan must pack it at each run.
func (f *Filters) pack(c *call, packer driver.Packer, w driver.Buffer) (driver.Buffer, error) {
	if packer.PackedBytes() == 0 {
		return driver.Buffer{}, nil
	}
	var name string
	if namer, ok := packer.(driver.LayoutNamer); ok {
		name = namer.Layout()
	}
	f.mu.Lock()
	packed, known := f.named[w][name]
	f.mu.Unlock()
	if known {
		return packed, nil
	}
	packed, err := f.packAnew(c, packer, w)
	if err == nil && name != "" {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.named[w] == nil {
			f.named[w] = map[string]driver.Buffer{}
		}
		f.named[w][name] = packed
	}
	return packed, err
}

// packAnew packs a filter, and looks for the same bytes among those that are held.
func (f *Filters) packAnew(c *call, packer driver.Packer, w driver.Buffer) (driver.Buffer, error) {
	size := packer.PackedBytes()
	fresh, err := allocate(c.device, size)
	if err != nil {
		return driver.Buffer{}, err
	}
	// A plan need not write its padding. New pages are slow to touch, so all the cores clear them.
	pieces := slices.Collect(slices.Chunk(driver.Elements[byte](fresh), 2<<20))
	if err = parallel.For(parallel.LimitOf(c.Queue.stream), len(pieces), func(i int) { clear(pieces[i]) }); err == nil {
		err = packer.Pack(c.Queue.stream, w, fresh)
	}
	if err == nil {
		if held := f.keep(w, fresh); held != fresh {
			free(c.device, fresh)
			return held, nil
		}
		return fresh, nil
	}
	free(c.device, fresh)
	return driver.Buffer{}, err
}

// keep returns a packed filter's equal, or the filter itself if it is now held, or else nothing.
func (f *Filters) keep(w, fresh driver.Buffer) driver.Buffer {
	f.mu.Lock()
	defer f.mu.Unlock()
	total := fresh.Size()
	for _, held := range f.packed[w] {
		if bytes.Equal(driver.Elements[byte](held), driver.Elements[byte](fresh)) {
			return held
		}
		total += held.Size()
	}
	if layouts := len(f.packed[w]); layouts >= maxLayouts || layouts > 0 && total > maxPackedRatio*w.Size() {
		return driver.Buffer{}
	}
	if f.packed == nil {
		f.packed, f.named = map[driver.Buffer][]driver.Buffer{}, map[driver.Buffer]map[string]driver.Buffer{}
	}
	f.packed[w] = append(f.packed[w], fresh)
	return fresh
}

// Forget frees the packed forms of the filters in some memory, which no run will use again.
func (f *Filters) Forget(host driver.Device, memory driver.Buffer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for w, layouts := range f.packed {
		if w.Overlaps(memory) {
			for _, packed := range layouts {
				free(host, packed)
			}
			delete(f.packed, w)
			delete(f.named, w)
		}
	}
}
