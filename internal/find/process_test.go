package find

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

const childWorkVar = "FINDCONV_TEST_ERRAND"

// childWork is the work of a child process, on the fake device and under its real environment.
type childWork struct {
	Step     step
	Problems []int // numbers for numbered
	Forever  bool  // goes round them, each time as a new process would
}

func numbered(i int) conv.Problem {
	p := layer
	p.Rectify, p.Slope = i > 0, float64(i)/128
	return p
}

func TestMain(m *testing.M) {
	text := os.Getenv(childWorkVar)
	if text == "" {
		testenv.Main(m)
		return
	}
	if err := runChildWork(text); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runChildWork(text string) error {
	var e childWork
	if err := json.Unmarshal([]byte(text), &e); err != nil {
		return err
	}
	for again := true; again; again = e.Forever {
		d := newFake()
		f := New(config.Get(), d.known())
		for _, i := range e.Problems {
			c, err := f.Find(context.Background(), d, Request{
				Problem: numbered(i), Mode: e.Step.Option, Tune: e.Step.Tune,
			})
			if err = cmp.Or(err, f.StoreErr(), json.NewEncoder(os.Stdout).Encode(resultOf(d, c))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e childWork) command(t *testing.T, dir string) *exec.Cmd {
	text, err := json.Marshal(e)
	if err != nil {
		t.Error(err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = []string{childWorkVar + "=" + string(text), "FINDCONV_CACHE_DIR=" + dir, "GORACE=atexit_sleep_ms=0"}
	for pair := range slices.Chunk(e.Step.Env, 2) {
		child.Env = append(child.Env, pair[0]+"="+pair[1])
	}
	return child
}

func (e childWork) run(t *testing.T, dir string) []result {
	var stderr strings.Builder
	child := e.command(t, dir)
	child.Stderr = &stderr
	output, err := child.Output()
	if err != nil {
		t.Errorf("%v: %s", err, &stderr)
	}
	results := make([]result, len(e.Problems))
	lines := json.NewDecoder(bytes.NewReader(output))
	for i := range results {
		if err := lines.Decode(&results[i]); err != nil {
			t.Error(err)
		}
	}
	return results
}

func TestPolicyAcrossProcesses(t *testing.T) {
	// TestPolicy has every row. A sample shows that real variables and processes act as the fake ones do.
	testPolicy(t, rounds(3, 1), func(s step, t *testing.T, dir string) result {
		return childWork{Step: s, Problems: []int{0}}.run(t, dir)[0]
	})
}

func TestEightProcessesOnOneCache(t *testing.T) {
	const shared, own = 12, 3
	dir := t.TempDir()
	var children sync.WaitGroup
	for child := range 8 {
		children.Go(func() {
			e := childWork{Step: step{Option: []findmode.Mode{findmode.Normal, findmode.Hybrid}[child%2], Tune: true}}
			for i := range shared {
				e.Problems = append(e.Problems, i, shared+child*own+i%own)
			}
			for _, r := range e.run(t, dir) {
				expect(t, "solver", strings.Fields(r.Choice + " none")[0], "static")
			}
		})
	}
	children.Wait()
	expect(t, "files", len(files(t, dir)), 2*(shared+8*own))
	expectStored(t, dir, shared+8*own)
}

// expectStored checks that every file opens, and that the first problems need no search.
func expectStored(t *testing.T, dir string, problems int) {
	t.Helper()
	records(t, dir)
	d := newFake()
	f := d.finder(dir)
	for i := range problems {
		expect(t, fmt.Sprint("problem ", i), resultOf(d, mustFind(t, f, d, Request{Problem: numbered(i)})),
			result{"static db", "", 5})
	}
}

func TestKillWhileWriting(t *testing.T) {
	dir := t.TempDir()
	e := childWork{Step: enforced("SEARCH_DB_UPDATE", true), Problems: []int{0, 1, 2}, Forever: true}
	for round := range rounds(10, 30) {
		child := e.command(t, dir)
		output, err := child.StdoutPipe()
		if err = cmp.Or(err, child.Start()); err != nil {
			t.Fatal(err)
		}
		for lines, n := bufio.NewScanner(output), 0; n < len(e.Problems); n++ {
			if !lines.Scan() {
				t.Fatal("the child ended early")
			}
		}
		// Reading meanwhile catches a file that is torn for only a moment.
		for start := time.Now(); time.Since(start) < time.Duration(round)*ms/2; {
			records(t, dir)
		}
		if err := child.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		_ = child.Wait() // reports the kill
		expectStored(t, dir, len(e.Problems))
	}
}
