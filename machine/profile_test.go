package machine_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// profiled returns the profile of a run with every kind of step.
func profiled(t *testing.T) machine.Profile {
	n := newConvNet(t, 2)
	gorgonia.Must(op.MaxPool2D(n.hidden, []int{2, 2}, []int{0, 0}, []int{2, 2}))
	applyUserOp("my\top", n.y, func(y *tensor.Dense) (gorgonia.Value, error) {
		time.Sleep(time.Millisecond)
		return y, nil
	})
	m := open(t, n.g)
	if m.Profile() != nil {
		t.Error("there is a profile before a run")
	}
	n.run(m)
	cost, state := graphtest.Floats(n.cost.Value()), n.state()
	profile := m.Profile()
	wantFloats(t, "the cost after Profile", n.cost.Value(), cost...)
	n.wantState(state)
	return profile
}

func TestProfile(t *testing.T) {
	byKind := map[string]machine.Step{}
	for _, step := range profiled(t) {
		byKind[step.Kind] = step
		hasSolver := step.Kind == "convolution" || step.Kind == "product"
		if len(step.Nodes) == 0 || step.Device == "" || step.Time <= 0 || (step.Solver != "") != hasSolver {
			t.Errorf("got the step %+v", step)
		}
	}
	if len(byKind) != 5 {
		t.Fatalf("got the kinds %q", slices.Collect(maps.Keys(byKind)))
	}
	host := byKind["host"]
	if host.Nodes[0].Name() != "my\top" || host.Device != "cpu" || host.Time < time.Millisecond {
		t.Errorf("the user's op is %+v", host)
	}
	if name := byKind["convolution"].Nodes[0].Name(); name != "conv" {
		t.Errorf("the convolution is %q", name)
	}
}

func TestProfilePrintsAsATable(t *testing.T) {
	table := profiled(t).String()
	for _, line := range []string{
		`STEP +KIND +DEVICE +SOLVER +TIME +SHARE +NODES`,
		`1 +convolution +\S+ +\S+ +[\d.]+ ms +[\d.]+% +conv \[2 3 4 4\]`,
		`\d+ +host +cpu +- +[\d.]+ ms +[\d.]+% +my\\top \[2 2\]`,
		`all +expression +[\d.]+ ms +[\d.]+% *`,
		`total +[\d.]+ ms +100.0% *`,
	} {
		if !regexp.MustCompile("(?m)^" + line + "$").MatchString(table) {
			t.Errorf("no line matches %s:\n%s", line, table)
		}
	}
}

func TestProfileWritesATrace(t *testing.T) {
	profile := profiled(t)
	var file bytes.Buffer
	succeed(t, profile.WriteTrace(&file))
	var trace struct {
		TraceEvents []struct {
			Name, Ph, Cat string
			Ts, Dur       float64
			Tid           int
			Args          struct{ Name string }
		}
	}
	succeed(t, json.Unmarshal(file.Bytes(), &trace))
	threads, now := map[int]string{}, 0.0
	for _, event := range trace.TraceEvents {
		if event.Ph == "M" {
			threads[event.Tid] = event.Args.Name
			continue
		}
		step := profile[0]
		if event.Ph != "X" || event.Cat != step.Kind || threads[event.Tid] != step.Device ||
			math.Abs(event.Ts-now) > 1e-3 || math.Abs(event.Dur-step.Time.Seconds()*1e6) > 1e-3 {
			t.Errorf("got the event %+v for the step %+v", event, step)
		}
		profile, now = profile[1:], now+event.Dur
	}
	if len(profile) > 0 {
		t.Errorf("the trace lacks\n%v", profile)
	}
}

func TestTheDebugLogShowsEachPass(t *testing.T) {
	if testenv.InChild() {
		openAndRun(t, newConvNet(t, 2).g, machine.WithEval())
		return
	}
	output := testenv.Rerun(t, testenv.Self(t), "FINDCONV_LOG=debug")
	for _, line := range []string{
		`.* the graph after pruning and folding:\nv0 float64\[.*\] = input 0`,
		`.* the graph after merging kernels:`,
		`.* the graph after laying out memory:`,
		`    r0 = in\d\[0:\d+\] by strides \[.*\]`,
		`    out0\[0:\d+\] .*by strides \[.*\] = r\d+`,
		`\d+ temporary bytes, \d+ kept`,
	} {
		if !regexp.MustCompile("(?m)^" + line + "$").MatchString(output) {
			t.Errorf("no line matches %s:\n%s", line, output)
		}
	}
}
