package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/testkit/gputest"
)

func decodeResults(t *testing.T, lines string) (results []result) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var r result
		if err := json.Unmarshal([]byte(line), &r); err != nil || r.MS <= 0 {
			t.Fatalf("%s: error %v", line, err)
		}
		results = append(results, r)
	}
	return results
}

func TestBenchJSON(t *testing.T) {
	s := newShell(t).given(`[{"name": "up", "x": [2, 8, 10, 10], "w": [8, 4, 4, 4],
		"stride": [2, 2], "transposed": true, "gpu_batch": 9}]`)
	for _, source := range []string{"search", "db"} {
		stdout, stderr := s.run(exitOK, "bench", "--json", "--duration", "1ms", "-")
		var got []string
		for _, r := range decodeResults(t, stdout) {
			got = append(got, fmt.Sprintf("%s %s %v %s %s", r.Name, r.Pass, r.GFLOP, r.Device, r.Source))
		}
		want := strings.ReplaceAll("up forward #, up backward-data #, up backward-weights #", "#", "0.0002 cpu "+source)
		if strings.Join(got, ", ") != want || stderr != "" {
			t.Errorf("got %q and %q, want %s", got, stderr, want)
		}
	}
}

func TestBenchRunsTheRestOfALog(t *testing.T) {
	stdout, stderr := newShell(t).run(exitPartial, "bench", "--duration", "1ms",
		"../../internal/workload/testdata/training.log")
	wantCount(t, stdout, "\n", 1+4)
	wantText(t, stdout, "GFLOP/S", "n2-c8-8x8-k8-f3x3-p1x1-g2-fp16")
	wantText(t, stderr, `line 7 (and 1 more): cannot run: "convint8"`, "runs as NCHW",
		"1 of the problems could not run")
}

func TestBenchAll(t *testing.T) {
	p, err := conv.Layer{X: []int{2, 4, 8, 8}, W: []int{4, 4, 3, 3}, Groups: 1}.Problem(conv.Forward)
	if err != nil {
		t.Fatal(err)
	}
	for _, flag := range []string{"--all", "--all-params"} {
		var got, want []string
		for _, s := range cpu.Open().Solvers() {
			if s.Applies(p) {
				settings := 1
				if flag == "--all-params" {
					settings = len(s.Params(p))
				}
				want = append(want, slices.Repeat([]string{s.Info().Name}, settings)...)
			}
		}
		stdout, _ := newShell(t).given(tinyLog).run(exitOK, "bench", flag, "--json", "--pass", "forward", "--duration",
			"1ms", "-")
		for _, r := range decodeResults(t, stdout) {
			got = append(got, r.Solver)
		}
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s timed %q, want %q", flag, got, want)
		}
		wantCount(t, stdout, `"source"`, 1)
	}
}

func TestNamesStayText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "speeds.svg")
	s := newShell(t).given(`[{"name": "</text><script>&$x_1$\u001b[2J\n\t卷", "x": [1, 1, 9], "w": [1, 1, 3]}]`)
	const shown = `</text><script>&$x_1$\x1b[2J\n\t卷`
	stdout, _ := s.run(exitOK, "bench", "--duration", "1ms", "--plot", path, "-")
	wantCount(t, stdout, shown, 3)

	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(data, &svg); err != nil || !slices.Contains(svg.Texts, shown+"  forward") {
		t.Errorf("the plot's texts are %q, error %v", svg.Texts, err)
	}
}

func TestSolvers(t *testing.T) {
	stdout, _ := newShell(t).run(exitOK, "solvers")
	for _, s := range devices.Solvers() {
		wantText(t, strings.Join(strings.Fields(stdout), " "), fmt.Sprintf(" %d %s %d ", s.Number, s.Name, s.Version))
	}
}

func TestBenchOnAGPUUsesItsBatch(t *testing.T) {
	s := newShell(t).with(gputest.NewDouble(t, gputest.Options{}).Env()...).with("FINDCONV_ONLY_SOLVER=gpu-naive")
	s = s.given(`[{"x": [1, 2, 10], "w": [5, 2, 1], "gpu_batch": 5}]`)
	stdout, _ := s.run(exitOK, "bench", "--json", "--pass", "forward", "--device", "rocm", "-")
	if r := decodeResults(t, stdout)[0]; r.Device != "rocm:0" || r.Solver != "gpu-naive" || r.GFLOP != 1e-6 {
		t.Errorf("got %+v, want a millionth of a GFLOP on rocm:0", r)
	}
}
