package main

import (
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestCheckTrainsOnTheGPU(t *testing.T) {
	t.Parallel()
	s, d := onDouble(t, gputest.Options{MIOpen: true})
	if !testenv.Long() {
		s = s.with("FINDCONV_FIND_MODE=FAST", "FINDCONV_ONLY_SOLVER=gpu-naive;cpu-naive") // far fewer kernels
	}
	stdout, _ := s.run(exitOK, "check", "--parts", "training")
	wantMatches(t, stdout, `^Training, 3 steps in float32$`, `^cpu +\[\S+ \S+ \S+\] +- +-$`,
		`^rocm:0 +\[\S+ \S+ \S+\] +\S+ +\d\.\de-0[5-9]$`)

	onVendor := s
	onVendor.env = append(d.Env(), "FINDCONV_ONLY_SOLVER=gpu-miopen;cpu-naive")
	onVendor.run(exitOK, "check", "--parts", "training")

	// FAST verifies nothing, so only the comparison can notice.
	d.Inject(gputest.Fault{Site: gputest.WrongNumbers, Kernel: "naive"})
	s = s.with("FINDCONV_FIND_MODE=FAST", "FINDCONV_ONLY_SOLVER=gpu-naive;cpu-naive")
	stdout, stderr := s.run(exitFailure, "check", "--parts", "training")
	wantMatches(t, stdout, `^FAILED: rocm:0: the (losses are|update of) `)
	wantText(t, stderr, "training failed on rocm:0")
}

func TestCheckTimesEachModelOfGPUBesideItsVendor(t *testing.T) {
	t.Parallel()
	s, d := onDouble(t, gputest.Options{MIOpen: true, Targets: []string{gputest.Wave64, gputest.Wave64}})
	s = s.given(smallForward + "\n" + smallForward + " -n 3").with("FINDCONV_ONLY_SOLVER=gpu-naive;gpu-miopen")
	args := strings.Fields("check --parts times --suite -")
	stdout, _ := s.run(exitOK, args...)
	wantMatches(t, stdout, `^Times on rocm:0 in float32, precision exact, beside gpu-miopen$`,
		`^n3-\S+ +forward +gpu-naive +[\d.]+ +[\d.]+ +[\d.]+ +[\d.]+  .* / (gemm|direct) solution=\d+$`,
		`^  left out gpu-miopen igemm solution=64: a NaN`, `^Speed against the best of gpu-miopen \(passes: 2\)`)
	wantCount(t, stdout, "Times on", 1)

	stdout, _ = s.with("FINDCONV_VENDOR_SOLVERS=0").run(exitOK, append(args, "--suite-time", "1ns")...)
	wantMatches(t, stdout, `^FINDCONV_VENDOR_SOLVERS=0$`, `with no vendor's library$`,
		`^n2-\S+ +forward +gpu-naive +[\d.]+ +[\d.]+ +- +- `, `^1 of 2 passes were not timed`)

	d.Inject(gputest.Fault{Site: gputest.WrongNumbers, Kernel: "naive"})
	stdout, _ = s.run(exitFailure, args...)
	wantMatches(t, stdout, `^FAILED: n2-\S+ forward: gpu-naive`)
}

func TestCheckReportsASolverThatTheSearchDropped(t *testing.T) {
	t.Parallel()
	s, d := onDouble(t, gputest.Options{})
	d.Inject(gputest.Fault{Site: gputest.WrongNumbers, Spare: "naive"})
	s = s.given(smallForward)
	args := strings.Fields("check --parts times --suite -")
	// Only a winner is verified, so at first it runs alone.
	stdout, _ := s.with("FINDCONV_ONLY_SOLVER=gpu-igemm").run(exitFailure, args...)
	wantMatches(t, stdout, `^FAILED: n2-\S+ forward: .*no solver is left`)
	stdout, _ = s.with("FINDCONV_ONLY_SOLVER=gpu-igemm;gpu-naive").run(exitFailure, args...)
	wantMatches(t, stdout, `^n2-\S+ +forward +gpu-naive `, `^FAILED: n2-\S+ forward: gpu-igemm is wrong: `)
}

func TestCheckStopsTimingALostGPU(t *testing.T) {
	t.Parallel()
	s, d := onDouble(t, gputest.Options{})
	d.Inject(gputest.Fault{Site: gputest.LostDevice})
	s = s.given(smallForward + "\n" + smallForward + " -n 3").with("FINDCONV_ONLY_SOLVER=gpu-naive")
	stdout, _ := s.run(exitFailure, "check", "--parts", "times", "--suite", "-")
	wantMatches(t, stdout, `^FAILED: n2-\S+ forward: .*device lost`)
	wantCount(t, stdout, "FAILED", 1)
}

func TestCheckTimesTheSuiteAtItsGPUBatches(t *testing.T) {
	tf32 := precisions["tf32"]
	jobs, err := (&check{precision: &tf32}).suiteJobs(nil)
	if err != nil || len(jobs) != 72 {
		t.Fatalf("%d jobs, and the error %v", len(jobs), err)
	}
	if j := jobs[0]; j.name != "convnet-1" || j.problem.N != 512 || j.problem.Precision != tf32.precision {
		t.Errorf("the first is %s, %v", j.name, j.problem)
	}
}

func TestCheckRefusesWhatItCannotDo(t *testing.T) {
	s := newShell(t)
	for flags, want := range map[string]string{
		"--parts speed": `--parts has "speed"`, "--parts=": "--parts is empty",
		"--suite-time 0": "--suite-time is 0s", "--suite absent.json": "absent.json",
	} {
		_, stderr := s.run(exitUsage, strings.Fields("check "+flags)...)
		wantText(t, stderr, want)
	}
	_, stderr := s.run(exitFailure, "check", "--device", "cpu", "--parts", "training,times")
	wantText(t, stderr, "needs a GPU")
}
