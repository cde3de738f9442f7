package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestConv(t *testing.T) {
	for _, row := range []struct {
		line           string
		stdout, stderr string // patterns
	}{
		{"conv " + tinyFlags, `(?s)forward .*verified.*backward-data .*verified.*backward-weights .*verified`, `^$`},
		{
			"./bin/MIOpenDriver convfp16 " + tinyFlags + " -F 2 -t 1 -S 99999", `fp16 +backward-data .* search`,
			"is no solver of cpu",
		},
		{
			"convbfp16 -n 1 -c 2 -k 2 -_ 3 -! 4 -H 4 -W 4 -@ 2 -$ 1 -# 2 -^ 1 -% 1 -m trans -b 1 -F 1",
			`trans-op1x0x0-bias-bf16 +forward`, `^$`,
		},
		{"conv " + tinyFlags + " -F 1 -S 1 -I NHWC", `cpu-naive .* search`, "runs as NCHW"},
		{"conv " + tinyFlags + " -F 1 -S 0 -t 0 -V 0", `heuristic +- +-\n$`, `^$`},
		{"MIOpenDriver: conv --use_hip_graph 0 -N 1 " + tinyFlags + " -F 1 -M 0", `tf32 +forward`, "ignored -N"},
		{"CBAInfer -F 4 " + tinyFlags, `bias-relu0 +forward .*verified\n$`, `^$`},
		{"conv " + tinyFlags + " -F 1 -m trans -g 2", `k4-f3x3-g2-trans`, "-k 4 is read as all"},
	} {
		stdout, stderr := newShell(t).run(exitOK, strings.Fields(row.line)...)
		if !regexp.MustCompile(row.stdout).MatchString(stdout) || !regexp.MustCompile(row.stderr).MatchString(stderr) {
			t.Errorf("%s:\n%s%s", row.line, stdout, stderr)
		}
	}
}

func TestLoggedCommandMeetsTheSameRecord(t *testing.T) {
	s := newShell(t).given(`[{"x": [2, 4, 9], "w": [4, 3, 2], "stride": [3],
		"pad": [1], "pad_end": [0], "output_pad": [2], "transposed": true}]`)
	_, log := s.with("FINDCONV_LOG=info").run(exitOK, "bench", "--duration", "1ms", "--precision", "fp64",
		"--deterministic", "-")
	wantCount(t, log, "command=", 3)
	for _, match := range regexp.MustCompile(`command="findconv (.*)"`).FindAllStringSubmatch(log, -1) {
		stdout, _ := s.with("FINDCONV_FIND_MODE=FAST").run(exitOK, strings.Fields(match[1])...)
		wantCount(t, stdout, " db ", 1)
	}
}
