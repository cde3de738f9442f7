package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/onnxtest"
)

const classifier = "../../onnx/testdata/classifier.onnx"

func (s shell) model(graph ...[]byte) string {
	return s.file("model.onnx", string(onnxtest.Model(graph...)))
}

func TestInspect(t *testing.T) {
	s := newShell(t)
	stdout, _ := s.run(exitOK, "inspect", classifier)
	wantMatches(t, stdout, `^input +image +float32 +\?x3x\?x\?$`, `^output +logits +float32 +\?x5$`, `^Conv +2$`,
		`^It will load\. Give --shape`)
	stdout, _ = s.run(exitOK, "inspect", "--shape", "image=2,3,8,8", classifier)
	wantMatches(t, stdout, `^It will load, and compiles to \d+ steps`)

	x, y := onnxtest.Input("x", 2), onnxtest.Output("y")
	stdout, stderr := s.run(exitFailure, "inspect", s.model(x, onnxtest.Node("y", "LSTM", []string{"x"}), y))
	wantMatches(t, stdout+stderr, `^LSTM +1$`, `^It will not load`, `LSTM \(1×\): not supported`)
	stdout, stderr = s.run(exitFailure, "inspect", s.model(x, onnxtest.Node("y", "Conv", []string{"x", "x"}), y))
	wantMatches(t, stdout+stderr, `^It will load, but not run`, `Conv node "y"`)
	_, stderr = s.run(exitUsage, "inspect", s.file("model.onnx", "version https://git-lfs.github.com/spec/v1\n"))
	wantMatches(t, stderr, `model.onnx: .*Git LFS`)
}

func TestBenchProfilesAModel(t *testing.T) {
	s := newShell(t)
	bench := []string{"bench", classifier, "--shape", "2x3x8x8", "--duration", "0"}
	stdout, _ := s.run(exitOK, bench...)
	wantMatches(t, stdout, `^stem +Conv.* cpu +cpu-\S+ +[\d.]+ `, `^pool +MaxPool +cpu `,
		`^total( +-){3} +[\d.]+ +[\d.]+$`)

	stdout, _ = s.run(exitOK, append(bench, "--json")...)
	var last layerTime
	for line := range strings.Lines(stdout) {
		if err := json.Unmarshal([]byte(line), &last); err != nil {
			t.Fatal(err)
		}
	}
	const products = 2 * (4*8*8*3*9 + 4*4*4*4*9 + 5*4)
	if last.Name != "total" || last.MS <= 0 || int(last.GFLOP*1e9+0.5) != 2*products {
		t.Errorf("the last line is %+v", last)
	}
}

func TestTuneStoresAModelsConvolutions(t *testing.T) {
	s := newShell(t)
	stdout, _ := s.run(exitOK, "tune", classifier, "--shape", "1x3x8x8", "--budget", "5ms")
	wantMatches(t, stdout, `^stem +forward +cpu .* search `, `^block +forward +cpu .* search `)
	stdout, _ = s.run(exitOK, "bench", classifier, "--shape", "1x3x8x8", "--only", "block", "--duration", "0")
	wantMatches(t, stdout, `\A.*\nblock +forward +cpu .* db .*\n\z`)
}

func TestCompileFillsTheCacheForAModel(t *testing.T) {
	t.Parallel()
	s, d := onDouble(t, gputest.Options{})
	s.run(exitOK, "compile", "--target", "gfx90a", "--shape", "1x3x8x8", classifier)
	compiled := d.Counts().Compiles
	stdout, _ := s.run(exitOK, "bench", classifier, "--shape", "1x3x8x8", "--device", "rocm", "--find-mode", "FAST",
		"--duration", "0")
	wantMatches(t, stdout, `^stem +Conv.* rocm:0 +gpu-`)
	if after := d.Counts(); compiled == 0 || after.Compiles != compiled {
		t.Errorf("%d kernels were compiled ahead, and then: %+v", compiled, after)
	}
}

func TestBadShapesAreRefused(t *testing.T) {
	s := newShell(t)
	for _, c := range []struct{ command, flags, want string }{
		{"bench", "", `"image" is \?x3x\?x\?: give its shape with --shape`},
		{"tune", "--shape 1x4x8x8", `"image" is \?x3x\?x\?, but --shape gives 1x4x8x8`},
		{"bench", "--shape x=1x3x8x8", `names the input "x": .*"image"`},
		{"inspect", "--shape 1x0", `want positive sizes`},
		{"bench", "--shape 999999x3x999999x9999", `too large`},
		{"tune", "--shape 1x3x8x8 --precision fp64", `runs in its own type`},
	} {
		_, stderr := s.run(exitUsage, append([]string{c.command, classifier}, strings.Fields(c.flags)...)...)
		wantMatches(t, stderr, c.want)
	}
	_, stderr := s.run(exitUsage, "bench", "-", "--shape", "1")
	wantMatches(t, stderr, `--shape is for a .onnx file`)
}

func TestAModelsNamesCannotDriveTheTerminal(t *testing.T) {
	const name = "\x1b[2J\u009b\u202e\x9b"
	s, x := newShell(t), onnxtest.Input(name, 2)
	sound := s.model(x, onnxtest.Node(name+"y", "Relu", []string{name}), onnxtest.Output(name+"y"))
	cyclic := s.model(x, onnxtest.Node("y", name, []string{"y"}), onnxtest.Output("y"))
	for code, commands := range map[int][][]string{
		exitOK:      {{"inspect", sound}, {"bench", sound, "--duration", "0"}},
		exitFailure: {{"inspect", cyclic}},
		exitUsage:   {{"bench", cyclic}},
	} {
		for _, args := range commands {
			stdout, stderr := s.run(code, args...)
			if text := stdout + stderr; !strings.Contains(text, `\x1b[2J`) ||
				slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return plain(line) != line }) ||
				strings.Contains(text, "\x9b") {
				t.Errorf("%v printed %q", args, text)
			}
		}
	}
}
