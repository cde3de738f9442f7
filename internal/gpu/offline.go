package gpu

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// Offline is a kernel.Loader that compiles for a named target and launches nothing.
type Offline struct {
	builder

	mu      sync.Mutex
	objects map[cacheKey]*CodeObject
}

// CodeObject is a compiled kernel: an .hsaco or a .cubin. It is the kernel.Kernel
// that Offline returns.
type CodeObject struct {
	Spec kernel.Spec
	Key  string // in the kernel cache
	Code []byte
}

// NewOffline returns an error if the compiler does not know the target.
func NewOffline(targetID string, compiler Compiler, cache *Cache) (*Offline, error) {
	target, err := compiler.Target(targetID)
	if err != nil {
		return nil, err
	}
	return &Offline{builder: builder{target, targetID, compiler, cache}, objects: map[cacheKey]*CodeObject{}}, nil
}

// Load implements kernel.Loader.
func (o *Offline) Load(specs ...kernel.Spec) ([]kernel.Kernel, error) { return loadEach(specs, o.load) }

func (o *Offline) load(spec kernel.Spec) (kernel.Kernel, error) {
	j, err := o.job(spec)
	if err != nil {
		return nil, err
	}
	code, err := o.build(j)
	if err != nil {
		return nil, err
	}
	object := &CodeObject{spec, j.key.String(), code}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.objects[j.key] = object
	return object, nil
}

// Objects returns every kernel loaded so far, once each, by name.
func (o *Offline) Objects() []*CodeObject {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.SortedFunc(maps.Values(o.objects), func(a, b *CodeObject) int {
		return cmp.Or(cmp.Compare(a.Spec.Name, b.Spec.Name), cmp.Compare(a.Key, b.Key))
	})
}

// CacheErr returns why the code objects are not all in the kernel cache on disk, if they are not.
func (o *Offline) CacheErr() error { return o.cache.Err() }

// StopHelpers ends the compiler's idle processes, if it has any. They would end with this one anyway,
// but time(1) would then miss their work.
func (o *Offline) StopHelpers() {
	if c, ok := o.compiler.(interface{ StopHelpers() }); ok {
		c.StopHelpers()
	}
}

// Launch implements kernel.Kernel, and always fails.
func (c *CodeObject) Launch(driver.Stream, [3]int, []byte) error {
	return errors.Errorf("kernel %s was compiled with no GPU, and cannot run", c.Spec.Name)
}
