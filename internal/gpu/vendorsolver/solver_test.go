package vendorsolver_test

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/gpu/vendorsolver"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/pkg/errors"
)

// library computes with the reference, from nothing but the shape. Its handles are their streams.
type library struct {
	version  vendorsolver.Version
	open     []vendorsolver.Handle
	ranOn    vendorsolver.Handle
	listings int
	failure  error // of listing and running
}

func (l *library) Path() string                  { return "" }
func (l *library) Version() vendorsolver.Version { return l.version }

func (l *library) NewHandle(stream uintptr) (vendorsolver.Handle, error) {
	l.open = append(l.open, vendorsolver.Handle(stream))
	return vendorsolver.Handle(stream), nil
}

func (l *library) DestroyHandle(h vendorsolver.Handle) {
	l.open = slices.DeleteFunc(l.open, func(other vendorsolver.Handle) bool { return other == h })
}

func (l *library) Algorithms(vendorsolver.Handle, vendorsolver.Shape) ([]vendorsolver.Algorithm, error) {
	l.listings++
	return []vendorsolver.Algorithm{
		{Name: "fft", Transforms: true}, {Name: "half", Narrows: true}, {Name: "tf32", TF32: true},
		{Name: "plain", Workspace: 64},
	}, l.failure
}

func (l *library) Prepare(
	_ vendorsolver.Handle, s vendorsolver.Shape, _ vendorsolver.Algorithm,
) (vendorsolver.Convolution, error) {
	p, err := conv.Layer{
		X: s.Sizes[conv.X], W: s.Sizes[conv.W], Pad: s.Pad, Stride: s.Stride, Dilation: s.Dilation, Groups: s.Groups,
	}.Problem(s.Pass)
	return sums{l, p}, err
}

type sums struct {
	*library
	problem conv.Problem
}

func (sums) Destroy() {}

func (s sums) Run(h vendorsolver.Handle, args driver.Args) error {
	s.ranOn = h
	var data conv.Tensors[float32]
	for _, role := range []conv.Role{conv.X, conv.W, conv.Y} {
		*data.Of(role) = driver.Elements[float32](*args.Of(role))
	}
	for i, v := range conv.Reference(s.problem, data) {
		(*data.Of(s.problem.Pass.Result()))[i] = float32(v)
	}
	return s.failure
}

func newSolver(t *testing.T, l *library) (*vendorsolver.Solver, *gputest.Host) {
	host := gputest.NewHost()
	s, err := vendorsolver.New(vendorsolver.MIOpen, host, l)
	if err != nil {
		t.Fatal(err)
	}
	return s, host
}

func small(t *testing.T) conv.Problem {
	p, err := conv.Layer{X: []int{2, 3, 6, 5}, W: []int{4, 3, 3, 2}, Groups: 1}.Problem(conv.Forward)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestConformance(t *testing.T) {
	s, host := newSolver(t, &library{})
	report := conformance.Run(host, s, conformance.Options{Random: 200, MaxFLOP: 2e5})
	if err := report.Err(); err != nil || report.Passed < 50 {
		t.Errorf("%d checks passed: %v", report.Passed, err)
	}
	for _, pass := range []conv.Pass{conv.Forward, conv.BackwardData} {
		for _, e := range []conv.Epilogue{{Bias: true}, {Rectify: true}, {Bias: true, Rectify: true, Slope: 0.25}} {
			p := small(t).As(pass)
			p.Epilogue = e
			if err := conformance.CheckFully(host, s, p, "plain"); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestOnlyAlgorithmsThatKeepOurPromisesAreListed(t *testing.T) {
	l := &library{}
	s, _ := newSolver(t, l)
	p := small(t)
	for precision, want := range map[conv.Precision][]driver.Params{
		conv.Exact: {"plain"}, conv.TF32: {"tf32", "plain"}, conv.BF16: {"tf32", "plain"},
	} {
		p.Precision = precision
		for _, p.Bias = range []bool{false, true} {
			if got := s.Params(p); !slices.Equal(got, want) {
				t.Errorf("%v has %q, want %q", p, got, want)
			}
		}
	}
	if l.listings != 3 {
		t.Errorf("the library was asked %d times about three shapes", l.listings)
	}
}

func TestUnusualProblemsAreLeftToOurKernels(t *testing.T) {
	s, _ := newSolver(t, &library{})
	for name, change := range map[string]func(p *conv.Problem){
		"uneven padding":          func(p *conv.Problem) { p.Out[2]++ },
		"windows in the padding":  func(p *conv.Problem) { p.Pad[2], p.Out[2] = 2, 8 },
		"a filter past the input": func(p *conv.Problem) { p.Filter[2], p.Stride[2], p.Out[2] = 6, 2, 1 },
		"channels last":           func(p *conv.Problem) { p.ChannelsLast = true },
		"2 GiB":                   func(p *conv.Problem) { p.N = 1 << 23 },
		"a huge stride":           func(p *conv.Problem) { p.Stride[2], p.Out[2] = 1<<20, 1 },
	} {
		p := small(t)
		if change(&p); s.Applies(p) {
			t.Errorf("it applies with %s", name)
		}
	}
}

func TestALibraryThatCannotListDoesNotApply(t *testing.T) {
	if s, _ := newSolver(t, &library{failure: errors.New("refused")}); s.Applies(small(t)) {
		t.Error("it applies")
	}
}

func TestEachStreamHasAHandleUntilItIsForgotten(t *testing.T) {
	l := &library{}
	s, host := newSolver(t, l)
	for _, host.StreamID = range []uintptr{5, 7, 5} {
		if err := conformance.Check(host, s, small(t), "plain"); err != nil || uintptr(l.ranOn) != host.StreamID {
			t.Errorf("stream %d ran on handle %d, with the error %v", host.StreamID, l.ranOn, err)
		}
	}
	s.Forget(5)
	s.Forget(9)
	if want := []vendorsolver.Handle{0, 7}; !slices.Equal(l.open, want) {
		t.Errorf("the handles are %v, want %v", l.open, want)
	}
}

type lostStream struct{ driver.Stream }

func (lostStream) Wait() error { return driver.ErrDeviceLost }

func TestAFailedRunNamesItsCause(t *testing.T) {
	l, p := &library{}, small(t)
	s, host := newSolver(t, l)
	plan, err := s.Prepare(p, "plain")
	if err != nil {
		t.Fatal(err)
	}
	stream, _ := host.Stream()
	defer stream.Close()
	buffer := func(bytes int) driver.Buffer { return driver.HostBuffer(make([]float32, bytes/4)) }
	args := driver.Args{X: buffer(p.Bytes(conv.X)), W: buffer(p.Bytes(conv.W)), Y: buffer(p.Bytes(conv.Y))}
	if err := plan.Run(stream, args); err == nil || l.ranOn != 0 {
		t.Error("it ran with no workspace")
	}
	args.Workspace, l.failure = buffer(64), errors.New("refused")
	if err := plan.Run(stream, args); !errors.Is(err, l.failure) {
		t.Errorf("error is %v", err)
	}
	if err := plan.Run(lostStream{stream}, args); !errors.Is(err, driver.ErrDeviceLost) {
		t.Errorf("on a lost GPU, the error is %v", err)
	}
}

func TestAnotherLibraryIsAnotherVersion(t *testing.T) {
	seen := map[int]bool{}
	for _, version := range []vendorsolver.Version{{9, 1, 10}, {9, 11, 0}, {9, 1, 1}, {10, 1, 1}} {
		s, _ := newSolver(t, &library{version: version})
		seen[s.Info().Version] = true
	}
	if len(seen) != 4 {
		t.Errorf("four libraries have the versions %v", seen)
	}
}
