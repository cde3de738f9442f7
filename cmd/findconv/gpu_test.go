package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/findconv/findconv/internal/gpu/hsaco"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

const smallForward = "MIOpenDriver conv -n 2 -c 3 -H 6 -W 5 -k 4 -y 3 -x 2 -F 1"

func onDouble(t *testing.T, o gputest.Options) (shell, *gputest.Double) {
	d := gputest.NewDouble(t, o)
	return newShell(t).with(d.Env()...), d
}

func wantMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %q in\n%s", pattern, text)
		}
	}
}

func TestDevicesListsAndExplains(t *testing.T) {
	for name, c := range map[string]struct {
		gputest.Options
		code int
		want []string
	}{
		"working": {
			gputest.Options{}, exitOK, []string{
				`^rocm:0 +HIP test double +gfx90a\S+ +8 +4.0 GiB +usable$`, `^HIP +6.3.0 .*libamdhip64.so.6$`,
			},
		},
		"no GPU": {gputest.Options{Targets: []string{}}, exitOK, []string{`^rocm: .*no such device$`}},
		"unsupported target": {
			gputest.Options{Targets: []string{gputest.Wave32, "gfx1399"}}, exitFailure,
			[]string{`^rocm:0 .*  usable$`, `^rocm:1 .*gfx1399.*not usable$`, `^rocm:1: .*HSA_OVERRIDE_GFX_VERSION`},
		},
		"no hiprtc": {
			gputest.Options{Version: [3]int{7, 0, 2}, NoHIPRTC: true}, exitFailure, []string{
				`^rocm:0: .*install the hiprtc.*libhiprtc.so.7`,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := onDouble(t, c.Options)
			stdout, _ := s.run(c.code, "devices")
			wantMatches(t, stdout, append(c.want, `^cpu .*usable$`)...)
		})
	}
}

func TestCheckReportsPassesAndFailures(t *testing.T) {
	s, d := onDouble(t, gputest.Options{})
	stdout, _ := s.run(exitOK, "check", "--time", "1s", "--precision", "fp64", "--device", "cpu")
	wantMatches(t, stdout, `^findconv .*go1`, `^ROCM_PATH=`, `^cpu +cpu-naive +[1-9]\d* +0 +\d+ +float64$`,
		`^cpu +expressions +[1-9]\d* +0 +\d+ +float64$`)

	d.Inject(gputest.Fault{Site: gputest.LostDevice})
	stdout, stderr := s.run(exitFailure, "check", "--device", "rocm", "--precision", "fp32")
	wantMatches(t, stdout, `^rocm:0 +gpu-naive +0 +[1-9]`, `^FAILED: gpu-naive .*device lost`)
	wantCount(t, stdout, "\nTraining", 0)
	wantCount(t, stdout, "\nTimes", 0)
	wantMatches(t, stderr, "checks failed on rocm:0")

	_, stderr = s.run(exitFailure, "check", "--time", "1ns", "--device", "cpu")
	wantMatches(t, stderr, "nothing was checked on cpu")
	s.run(exitUsage, "check", "--time", "-1s")
}

func TestCompileFillsTheCacheThatACardReads(t *testing.T) {
	t.Parallel()
	s, d := onDouble(t, gputest.Options{})
	s = s.given(smallForward)
	if testenv.Long() {
		s = s.given(smallForward + " -F 0")
	}
	s.run(exitOK, "compile", "--target", "gfx90a", "-")
	compiled := d.Counts().Compiles
	s.run(exitOK, "bench", "--device", "rocm", "--find-mode", "FAST", "-")
	after := d.Counts()
	if compiled == 0 || after.Compiles != compiled || after.Launches == 0 {
		t.Errorf("%d kernels were compiled ahead, and then: %+v", compiled, after)
	}

	_, stderr := s.run(exitUsage, "compile", "--target", "gfx1", "-")
	wantMatches(t, stderr, `unsupported target "gfx1"`)
	s.run(exitUsage, "compile", "-")
	s.env = append(s.env, "FINDCONV_CACHE_DIR="+s.file("file", ""))
	_, stderr = s.run(exitFailure, "compile", "--target", "gfx90a", "-")
	wantMatches(t, stderr, "the kernel cache was not filled")
}

func TestCompileWritesCodeObjects(t *testing.T) {
	if testing.Short() {
		t.Skip("runs AMD's compiler")
	}
	t.Parallel()
	gputest.RealCompiler(t, "gfx942")
	out := filepath.Join(t.TempDir(), "objects")
	s := newShell(t).with("ROCM_PATH=" + testenv.Tool(t, "rocm")).given(smallForward)
	stdout, _ := s.run(exitOK, "compile", "--target", "gfx942", "--out", out, "-")
	wantMatches(t, stdout, `^naiveForward-gfx942-\w+\.hsaco +\d+ +0 +[1-9]\d* +[1-9]\d* +0 +\d+ +0 `)
	files, _ := filepath.Glob(filepath.Join(out, "*.hsaco"))
	if len(files) < 2 {
		t.Errorf("wrote %v", files)
	}
	for _, file := range files {
		code, _ := os.ReadFile(file)
		if _, err := hsaco.Read(code); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
	s.run(exitUsage, "compile", "--target", "gfx11-generic", "-")
}
