package machine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/findconv/findconv/internal/engine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Profile is the steps of a run, in order. It prints as a table.
type Profile []Step

// Step is one kernel, or one call of an op's own Do.
type Step struct {
	// Nodes are those whose work the step does. One that is cheap to compute may appear in several steps.
	Nodes gorgonia.Nodes
	// Kind is "convolution", "product", "pooling", "expression" for fused elementwise work,
	// reductions and copies, or "host" for an op that runs through its own Do.
	Kind string
	// Device is "cpu", or a GPU such as "rocm:0".
	Device string
	// Solver is the name of a convolution's solver or a product's kernel, or else empty.
	Solver string
	// Time is how long the step took. On a GPU, only that of a host step includes copies.
	Time time.Duration
}

// Profile returns the steps of the last run, or nothing if that failed or there has been none.
// The times of a first run on the CPU include the search for solvers. On a GPU, Profile runs the
// steps again to time them, which changes no value.
func (m *Machine) Profile() Profile {
	var profile Profile
	for _, s := range m.vm.Profile() {
		step := Step{Nodes: s.Nodes, Kind: kindOf(s.Work), Device: s.Device, Solver: s.Solver, Time: s.Time}
		profile = append(profile, step)
	}
	return profile
}

func kindOf(work engine.Work) string {
	switch work.(type) {
	case engine.Convolution:
		return "convolution"
	case engine.Product:
		return "product"
	case engine.Window:
		return "pooling"
	case *engine.Host:
		return "host"
	}
	return "expression"
}

// String lays the steps out one a line, and then gives the total of each kind.
func (p Profile) String() string {
	var total time.Duration
	var kinds []string
	byKind := map[string]time.Duration{}
	for _, s := range p {
		if _, seen := byKind[s.Kind]; !seen {
			kinds = append(kinds, s.Kind)
		}
		total += s.Time
		byKind[s.Kind] += s.Time
	}
	share := func(d time.Duration) string {
		return fmt.Sprintf("%.3f ms\t%.1f%%", d.Seconds()*1e3, 100*d.Seconds()/max(total, 1).Seconds())
	}

	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "STEP\tKIND\tDEVICE\tSOLVER\tTIME\tSHARE\tNODES")
	for i, s := range p {
		quoted := strconv.Quote(s.title()) // so that a name cannot break the layout
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\t%s\n",
			i+1, s.Kind, s.Device, cmp.Or(s.Solver, "-"), share(s.Time), quoted[1:len(quoted)-1])
	}
	for _, kind := range kinds {
		fmt.Fprintf(w, "all\t%s\t\t\t%s\t\n", kind, share(byKind[kind]))
	}
	fmt.Fprintf(w, "total\t\t\t\t%s\t\n", share(total))
	w.Flush()
	return text.String()
}

// title names a step by its last few nodes, and the shape of the very last.
func (s Step) title() string {
	const named = 3
	if len(s.Nodes) == 0 {
		return s.Kind
	}
	skipped := max(len(s.Nodes)-named, 0)
	names := namesOf(s.Nodes[skipped:])
	if skipped > 0 {
		names = append([]string{fmt.Sprintf("%d more", skipped)}, names...)
	}
	return fmt.Sprint(strings.Join(names, "; "), " ", []int(s.Nodes[len(s.Nodes)-1].Shape()))
}

func namesOf(nodes gorgonia.Nodes) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name())
	}
	return names
}

// WriteTrace writes the steps, end to end, in the JSON trace format that Perfetto and chrome://tracing open.
// Each device is a thread.
func (p Profile) WriteTrace(w io.Writer) error {
	type event struct {
		Name     string         `json:"name"`
		Category string         `json:"cat,omitempty"`
		Phase    string         `json:"ph"`
		Start    float64        `json:"ts"`
		Duration float64        `json:"dur"`
		Process  int            `json:"pid"`
		Thread   int            `json:"tid"`
		Args     map[string]any `json:"args"`
	}
	microseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	events, threads := []event{}, map[string]int{}
	var now time.Duration
	for _, s := range p {
		if threads[s.Device] == 0 {
			threads[s.Device] = len(threads) + 1
			events = append(events, event{
				Name: "thread_name", Phase: "M", Process: 1, Thread: threads[s.Device],
				Args: map[string]any{"name": s.Device},
			})
		}
		events = append(events, event{
			Name: s.title(), Category: s.Kind, Phase: "X", Start: microseconds(now), Duration: microseconds(s.Time),
			Process: 1, Thread: threads[s.Device], Args: map[string]any{"solver": s.Solver, "nodes": namesOf(s.Nodes)},
		})
		now += s.Time
	}
	return errors.Wrap(json.NewEncoder(w).Encode(map[string]any{"traceEvents": events}), "machine: writing a trace")
}
