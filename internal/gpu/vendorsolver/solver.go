package vendorsolver

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// GPU is the device that a Solver runs on.
type GPU interface {
	driver.Device
	// Current makes a call with the GPU as the thread's current one.
	Current(call func() error) error
	// RuntimeStream returns the runtime's own handle to one of the device's streams.
	RuntimeStream(s driver.Stream) (uintptr, error)
}

// Solver is a library on one GPU. Its parameters are the names of the library's algorithms.
type Solver struct {
	info    driver.SolverInfo
	gpu     GPU
	library Library
	listed  sync.Map // from a problem with no epilogue to a function that returns its algorithms

	// Neither library lets two threads share a handle, nor cuDNN a plan.
	mu sync.Mutex
	// Each stream has a handle, since a handle has device memory that two streams must not use at once.
	// That of stream 0 only answers questions.
	handles map[uintptr]Handle
}

// New returns the solver, or an error if the library cannot use the GPU.
func New(info driver.SolverInfo, gpu GPU, library Library) (*Solver, error) {
	s := &Solver{info: withVersion(info, library.Version()), gpu: gpu, library: library, handles: map[uintptr]Handle{}}
	if err := s.withHandle(0, func(Handle) error { return nil }); err != nil {
		return nil, err
	}
	return s, nil
}

// Info implements driver.Solver.
func (s *Solver) Info() driver.SolverInfo { return s.info }

// Applies implements driver.Solver.
func (s *Solver) Applies(p conv.Problem) bool { return len(s.algorithms(p)) > 0 }

// Params implements driver.Solver.
func (s *Solver) Params(p conv.Problem) (params []driver.Params) {
	for _, a := range s.algorithms(p) {
		params = append(params, driver.Params(a.Name))
	}
	return params
}

// Workspace implements driver.Solver.
func (s *Solver) Workspace(p conv.Problem, params driver.Params) int {
	a, _ := s.algorithm(p, params)
	return a.Workspace
}

// Cost is that of the GPU's own best solver. The libraries give no estimate
// that compares with ours, and with this one a search never skips them.
func (s *Solver) Cost(p conv.Problem) time.Duration {
	least := time.Duration(math.MaxInt64)
	for _, own := range s.gpu.Solvers() {
		if own.Applies(p) {
			least = min(least, own.Cost(p))
		}
	}
	return least
}

// Prepare implements driver.Solver.
func (s *Solver) Prepare(p conv.Problem, params driver.Params) (driver.Plan, error) {
	a, ok := s.algorithm(p, params)
	if !ok {
		return nil, errors.Errorf("%s has no parameters %q for %v", s.info.Name, params, p)
	}
	epilogue, err := prepareEpilogue(s.gpu, p)
	if err != nil {
		return nil, err
	}
	prepared := &plan{solver: s, problem: p, workspace: a.Workspace, epilogue: epilogue}
	shape, _ := ShapeOf(p)
	err = s.withHandle(0, func(h Handle) (err error) {
		prepared.sums, err = s.library.Prepare(h, shape, a)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Nobody releases a plan. A cleanup must not block, and the lock may be held for as long as a compile.
	runtime.AddCleanup(prepared, func(sums Convolution) { go s.release(sums.Destroy) }, prepared.sums)
	return prepared, nil
}

// Forget destroys the handle of a runtime's stream, before that stream is destroyed.
func (s *Solver) Forget(stream uintptr) {
	s.release(func() {
		if h, ok := s.handles[stream]; ok {
			delete(s.handles, stream)
			s.library.DestroyHandle(h)
		}
	})
}

func (s *Solver) algorithm(p conv.Problem, params driver.Params) (Algorithm, bool) {
	all := s.algorithms(p)
	if i := slices.IndexFunc(all, func(a Algorithm) bool { return a.Name == string(params) }); i >= 0 {
		return all[i], true
	}
	return Algorithm{}, false
}

// algorithms asks the library once for each problem, since that is slow, and the answers must not change.
func (s *Solver) algorithms(p conv.Problem) []Algorithm {
	p = p.As(p.Pass)
	list, _ := s.listed.LoadOrStore(p, sync.OnceValue(func() []Algorithm { return s.list(p) }))
	return list.(func() []Algorithm)()
}

func (s *Solver) list(p conv.Problem) (all []Algorithm) {
	shape, ok := ShapeOf(p)
	if !ok {
		return nil
	}
	err := s.withHandle(0, func(h Handle) (err error) {
		all, err = s.library.Algorithms(h, shape)
		return err
	})
	if err != nil {
		config.Log().Info("findconv: "+s.info.Name+" lists no algorithm", "problem", p, "error", err.Error())
		return nil
	}
	return slices.DeleteFunc(all, func(a Algorithm) bool { return !shape.Allows(a) })
}

// withHandle calls into the library, with the handle of a runtime's stream.
func (s *Solver) withHandle(stream uintptr, call func(Handle) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gpu.Current(func() (err error) {
		h, ok := s.handles[stream]
		if !ok {
			if h, err = s.library.NewHandle(stream); err != nil {
				return err
			}
			s.handles[stream] = h
		}
		return call(h)
	})
}

// release frees one of the library's objects, unless the GPU is lost.
func (s *Solver) release(destroy func()) {
	_ = s.withHandle(0, func(Handle) error {
		destroy()
		return nil
	})
}
