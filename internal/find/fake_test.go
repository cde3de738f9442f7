package find

import (
	"bytes"
	"cmp"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
)

const ms = time.Millisecond

// fakeDevice computes with the reference, on a clock that only its solvers advance.
type fakeDevice struct {
	info      driver.DeviceInfo
	solvers   []*fakeSolver
	vendor    *fakeSolver // or nil
	loads     int         // of the vendor's library
	kernels   []fakeKernel
	maxAlloc  int           // 0 for no limit
	compiling time.Duration // by which each Prepare advances the clock
	preparing func(conv.Problem) error
	busy      bool // what a watch on its load reports

	mu       sync.Mutex
	now      time.Duration
	runs     map[string]int // by solver, and by solver/params
	prepared map[string]int
	inUse    int
	peak     int
	streams  int
	timing   int // streams that are timing now
	overlaps int
}

// newFake has solvers whose estimates mislead: hopeful looks the best, steady is the
// best dynamic one, and static is the best of all.
func newFake() *fakeDevice {
	d := &fakeDevice{
		info: driver.DeviceInfo{
			Name: "fake", Model: "Fake 1", Target: "fake1", Threads: 1, Compiler: "cc 1", Host: true,
		},
		runs: map[string]int{}, prepared: map[string]int{},
	}
	d.add("naive", 900*ms, 900*ms).info.Naive = true
	d.add("hopeful", 1*ms, 4*ms)
	d.add("steady", 2*ms, 3*ms).tunings = map[driver.Params]time.Duration{
		"tile=2": 5 * ms, "tile=4": 2500 * time.Microsecond,
	}
	d.add("static", 3*ms, 2*ms).info.Dynamic = false
	return d
}

func (d *fakeDevice) add(name string, cost, takes time.Duration) *fakeSolver {
	s := &fakeSolver{device: d, cost: cost, takes: takes, info: driver.SolverInfo{
		Name: name, Number: len(d.solvers) + 1, Version: 1, Dynamic: true, Deterministic: true,
	}}
	d.solvers = append(d.solvers, s)
	return s
}

func (d *fakeDevice) solver(name string) *fakeSolver {
	return d.solvers[slices.IndexFunc(d.solvers, func(s *fakeSolver) bool { return s.info.Name == name })]
}

// finder stands for a new process. Its environment is pairs of variable and value.
func (d *fakeDevice) finder(dir string, env ...string) *Finder {
	values := map[string]string{"FINDCONV_CACHE_DIR": dir}
	for pair := range slices.Chunk(env, 2) {
		values[pair[0]] = pair[1]
	}
	clear(d.runs)
	clear(d.prepared)
	return New(config.Load(func(name string) string { return values[name] }), d.known())
}

func (d *fakeDevice) known() (infos []driver.SolverInfo) {
	for _, s := range d.solvers {
		infos = append(infos, s.info)
	}
	if d.vendor != nil {
		infos = append(infos, d.vendor.info)
	}
	return append(infos, driver.SolverInfo{Name: "elsewhere", Number: 101})
}

// ran lists the solvers, and the settings other than defaults, that have run since the last finder was made.
func (d *fakeDevice) ran() string { return strings.Join(slices.Sorted(maps.Keys(d.runs)), " ") }

func (d *fakeDevice) count(counts map[string]int, name string, params driver.Params, elapsed time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts[strings.TrimSuffix(name+"/"+string(params), "/")]++
	d.now += elapsed
}

func (d *fakeDevice) Info() driver.DeviceInfo { return d.info }
func (d *fakeDevice) Windows() driver.Windows { return nil }

func (d *fakeDevice) Expressions() driver.Expressions { return nil }
func (d *fakeDevice) GEMM() driver.GEMM               { return fakeGEMM{d} }

func (d *fakeDevice) Solvers() (list []driver.Solver) {
	for _, s := range d.solvers {
		list = append(list, s)
	}
	return list
}

func (d *fakeDevice) Alloc(size int) (driver.Buffer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.maxAlloc > 0 && size > d.maxAlloc {
		return driver.Buffer{}, driver.ErrOutOfMemory
	}
	d.inUse += size
	d.peak = max(d.peak, d.inUse)
	return driver.HostBuffer(make([]float64, conv.CeilDiv(size, 8))).Slice(0, size), nil
}

func (d *fakeDevice) Free(b driver.Buffer) { d.change(func() { d.inUse -= b.Size() }) }

func (d *fakeDevice) Stream() (driver.Stream, error) {
	d.change(func() { d.streams++ })
	return fakeStream{d}, nil
}

func (d *fakeDevice) change(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

type fakeStream struct{ *fakeDevice }

func (fakeStream) Upload(dst driver.Buffer, src []byte) error {
	copy(driver.Elements[byte](dst.Slice(0, len(src))), src)
	return nil
}

func (fakeStream) Download(dst []byte, src driver.Buffer) error {
	copy(dst, driver.Elements[byte](src.Slice(0, len(dst))))
	return nil
}

func (fakeStream) Wait() error { return nil }
func (s fakeStream) Close()    { s.change(func() { s.streams-- }) }

func (s fakeStream) Time(enqueue func() error) (elapsed time.Duration, err error) {
	s.change(func() { elapsed, s.overlaps, s.timing = -s.now, s.overlaps+s.timing, s.timing+1 })
	err = enqueue()
	s.change(func() { elapsed, s.timing = elapsed+s.now, s.timing-1 })
	return elapsed, err
}

// fakeSolver's times are those for the problem layer, and grow with the work.
type fakeSolver struct {
	device      *fakeDevice
	info        driver.SolverInfo
	cost, takes time.Duration
	tunings     map[driver.Params]time.Duration
	tunableFrom int // the least batch that takes the tunings
	fasterUpTo  int // the greatest batch at which it takes half its time
	workspace   int

	applies func(conv.Problem) bool
	hook    func(method string) error // fails a method, or panics in it
	spoil   func(result []float32, args driver.Args, params driver.Params)
}

func (s *fakeSolver) call(method string) error {
	if s.hook == nil {
		return nil
	}
	return s.hook(method)
}

func (s *fakeSolver) Info() driver.SolverInfo { return s.info }

func (s *fakeSolver) Applies(p conv.Problem) bool {
	return s.call("Applies") == nil && (s.applies == nil || s.applies(p))
}

func (s *fakeSolver) Params(p conv.Problem) []driver.Params {
	_ = s.call("Params")
	if p.N < s.tunableFrom {
		return []driver.Params{""}
	}
	return append([]driver.Params{""}, slices.Sorted(maps.Keys(s.tunings))...)
}

func (s *fakeSolver) Workspace(conv.Problem, driver.Params) int {
	_ = s.call("Workspace")
	return s.workspace
}

func (s *fakeSolver) Cost(p conv.Problem) time.Duration {
	_ = s.call("Cost")
	return scaled(s.cost, p.FLOP()/layer.FLOP())
}

func (s *fakeSolver) Prepare(p conv.Problem, params driver.Params) (driver.Plan, error) {
	if !slices.Contains(s.Params(p), params) {
		panic("prepared with parameters that are not listed: " + params)
	}
	s.device.count(s.device.prepared, s.info.Name, params, s.device.compiling)
	if s.device.preparing != nil {
		if err := s.device.preparing(p); err != nil {
			return nil, err
		}
	}
	return fakePlan{s, p, params}, s.call("Prepare")
}

type fakePlan struct {
	*fakeSolver
	problem conv.Problem
	params  driver.Params
}

func (f fakePlan) Run(_ driver.Stream, args driver.Args) error {
	p := f.problem
	takes := scaled(cmp.Or(f.tunings[f.params], f.takes), p.FLOP()/layer.FLOP())
	if p.N <= f.fasterUpTo {
		takes /= 2
	}
	f.device.count(f.device.runs, f.info.Name, f.params, takes)
	if args.Workspace.Size() != f.workspace {
		return errors.Errorf("got a workspace of %d bytes, want %d", args.Workspace.Size(), f.workspace)
	}
	if p.Type == conv.Float64 {
		compute[float64](p, args)
		return f.call("Run")
	}
	result := compute[float32](p, args)
	if f.spoil != nil {
		f.spoil(result, args, f.params)
	}
	return f.call("Run")
}

func compute[T conv.Float](p conv.Problem, args driver.Args) []T {
	data := conv.Tensors[T]{
		X: driver.Elements[T](args.X), W: driver.Elements[T](args.W), Y: driver.Elements[T](args.Y),
		Bias: driver.Elements[T](args.Bias),
	}
	result := *data.Of(p.Pass.Result())
	for i := range result {
		result[i] = T(conv.ReferenceAt(p, data, i))
	}
	return result
}

type fakeKernel struct {
	driver.GEMMKernel
	takes time.Duration
	wrong bool
}

type fakeGEMM struct{ *fakeDevice }

func (d fakeGEMM) Kernels(gemm.Geometry) (list []driver.GEMMKernel) {
	for _, k := range d.kernels {
		list = append(list, k.GEMMKernel)
	}
	return list
}

func (d fakeGEMM) Prepare(g gemm.Geometry, params driver.Params) (driver.GEMMPlan, error) {
	k := d.kernels[slices.IndexFunc(d.kernels, func(k fakeKernel) bool { return k.Params == params })]
	return fakeGEMMPlan{d.fakeDevice, k, g}, nil
}

type fakeGEMMPlan struct {
	device *fakeDevice
	kernel fakeKernel
	g      gemm.Geometry
}

func (f fakeGEMMPlan) Run(_ driver.Stream, args driver.GEMMArgs) error {
	f.device.count(f.device.runs, string(f.kernel.Params), "", f.kernel.takes)
	a, b, c := driver.Elements[float32](args.A), driver.Elements[float32](args.B), driver.Elements[float32](args.C)
	for n := range f.g.Batch * f.g.M * f.g.N {
		batch, i, j := n/f.g.N/f.g.M, n/f.g.N%f.g.M, n%f.g.N
		sum := gemm.ReferenceAt(f.g, a, b, batch, i, j)
		if f.kernel.wrong {
			sum = math.Abs(sum)
		}
		c[f.g.IndexC(batch, i, j)] = float32(sum)
	}
	return nil
}

// layer is the problem of most tests.
var layer = sized(1, 6, 6)

func sized(n, h, w int) conv.Problem {
	return problemOf(conv.Layer{X: []int{n, 2, h, w}, W: []int{2, 2, 3, 3}, Pad: []int{1, 1}, Groups: 1}, conv.Forward)
}

func problemOf(l conv.Layer, pass conv.Pass) conv.Problem {
	p, err := l.Problem(pass)
	if err != nil {
		panic(err)
	}
	return p
}

// mustFind finds for the request, whose problem is layer by default, and checks that nothing is left borrowed.
func mustFind(t *testing.T, f *Finder, d *fakeDevice, r Request) Choice {
	t.Helper()
	r.Problem = cmp.Or(r.Problem, layer)
	c, err := f.Find(t.Context(), d, r)
	if err != nil {
		t.Fatal(err)
	}
	if plan := c.Plan.(fakePlan); plan.problem != r.Problem || plan.info.Name != c.Solver || plan.params != c.Params {
		t.Errorf("the plan is %s %q for %v, want %s %q for %v", plan.info.Name, plan.params, plan.problem, c.Solver,
			c.Params, r.Problem)
	}
	if d.inUse != 0 || d.streams != 0 {
		t.Errorf("%d bytes and %d streams are still borrowed", d.inUse, d.streams)
	}
	return c
}

// summary gives the solver, its parameters unless they are the default, and the source.
func summary(o Outcome) string {
	return strings.TrimSuffix(o.Solver+"/"+string(o.Params), "/") + " " + o.Source
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// captureLog collects the library's log until the test ends.
func captureLog(t *testing.T) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}

// rounds returns how often to repeat a check: more under FINDCONV_TEST_SLOW.
func rounds(usual, long int) int {
	if testenv.Long() {
		return long
	}
	return usual
}
