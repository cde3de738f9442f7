package gpu

import (
	"runtime"
	"sync"

	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// maxThreads is the largest block of both makers.
const maxThreads = 1024

// compileSlots bounds the compiles that run at once, each on a thread of its own.
var compileSlots = make(chan struct{}, runtime.NumCPU())

// builder makes code objects for one target, through the kernel cache.
type builder struct {
	target   kernel.Target
	targetID string
	compiler Compiler
	cache    *Cache
}

// job is a spec made ready for a builder.
type job struct {
	spec    kernel.Spec
	program string
	key     cacheKey
}

// Target implements kernel.Loader.
func (b builder) Target() kernel.Target { return b.target }

func (b builder) job(spec kernel.Spec) (job, error) {
	switch {
	case spec.Threads < 1 || spec.Threads > maxThreads:
		return job{}, errors.Errorf("kernel %s has blocks of %d threads: want 1 to %d",
			spec.Name, spec.Threads, maxThreads)
	case spec.SharedBytes < 0 || spec.SharedBytes > b.target.SharedBytes:
		return job{}, errors.Errorf("kernel %s wants %d bytes of shared memory: %s has %d",
			spec.Name, spec.SharedBytes, b.target.Arch, b.target.SharedBytes)
	}
	program := spec.Program(b.target)
	return job{spec, program, newCacheKey(program, b.targetID, b.compiler)}, nil
}

func (b builder) build(j job) ([]byte, error) {
	return b.cache.get(j.key, func() ([]byte, error) {
		// Code built ahead of time for gfx942 runs on gfx942:sramecc+:xnack- too.
		if b.targetID != b.target.Arch {
			if code, ok := b.cache.read(newCacheKey(j.program, b.target.Arch, b.compiler)); ok {
				return code, nil
			}
		}
		code, err := b.compile(j.program)
		return code, errors.Wrapf(err, "compiling %s%v for %s", j.spec.Name, j.spec.Template, b.targetID)
	})
}

func (b builder) compile(program string) ([]byte, error) {
	compileSlots <- struct{}{}
	defer func() { <-compileSlots }()
	return b.compiler.Compile(program, b.targetID)
}

// loadEach loads specs in parallel, and returns the error of the first that fails.
func loadEach(specs []kernel.Spec, load func(kernel.Spec) (kernel.Kernel, error)) ([]kernel.Kernel, error) {
	kernels, errs := make([]kernel.Kernel, len(specs)), make([]error, len(specs))
	var loading sync.WaitGroup
	for i, spec := range specs {
		loading.Go(func() { kernels[i], errs[i] = load(spec) })
	}
	loading.Wait()
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return kernels, nil
}
