package workload

import (
	"encoding/json"
	"strings"
	"testing"
)

const (
	shapeFlags = "-n 2 -c 8 -H 14 -W 14 -k 16 -y 3 -x 3 -p 1 -q 1"
	shapeName  = "n2-c8-14x14-k16-f3x3-p1x1"
	oneForward = shapeName + " [forward]"
	allPasses  = shapeName + " [forward backward-data backward-weights]"
)

// expand writes out the shorthand of the tables below.
func expand(text string) string {
	list := func(quote, comma string) string {
		return quote + strings.Join(strings.Fields("conv "+shapeFlags+" -F 1"), quote+comma+quote) + quote
	}
	return strings.NewReplacer(
		"CMD", "MIOpenDriver conv "+shapeFlags, "SHAPE", shapeFlags,
		"PYLIST", list("'", ", "), "JSONLIST", list(`"`, ","), "JSONLINES", list(`"`, ",\n  "),
		"YAMLLIST", list("", "\n  - "), "CSVLIST", list("", ","),
	).Replace(text)
}

func TestPastedCommandsReadAsCleanOnes(t *testing.T) {
	for name, text := range map[string]string{
		"a colon":              "MIOpenDriver: conv SHAPE -F 1",
		"a label":              "MIOpenDriver command: conv SHAPE -F 1",
		"lower case":           "miopendriver conv SHAPE -F 1",
		"no program":           "conv SHAPE -F 1",
		"a variable program":   `  "${DRIVER}" conv SHAPE -F 1`,
		"a substitution":       "$(which MIOpenDriver) conv SHAPE -F 1 &",
		"a launcher":           "srun -n 8 MIOpenDriver conv -F 1 SHAPE\nsrun -g 2 hostname",
		"more script":          "CMD -F 1\ntail -n 5 log\nmake -j 8\npython x.py \\\n -g 2",
		"a pipe that goes on":  "CMD -F 1 | grep \\\n -v 2",
		"a listing after it":   "CMD -F 1\n-rw-r--r-- 1 root root 5 x.log",
		"a signature":          "CMD -F 1\n-Bob",
		"two on a line":        "CMD -F 1 && CMD -F 1; CMD -F 1",
		"equals signs":         `CMD --forw=1 --in_layout="NCHW" -t=1`,
		"attached values":      "CMD -F1 -t1",
		"a Python list":        "['MIOpenDriver', PYLIST]",
		"a Python failure":     "CalledProcessError: Command '[PosixPath('/bin/MIOpenDriver'), PYLIST]' returned -11.",
		"Python bytes":         `stderr=b'go\nCMD -F 1\nEpoch 2\n', args=['-g', '2']`,
		"joined strings":       "cmd = (\"CMD \"\n       f\"-F 1\")",
		"a list with comments": "['MIOpenDriver',  # it\n 'conv', *'SHAPE',  # -g 2\n # '-u', '2',\n '-F', '1']",
		"a JSON list":          `{"cmd":"/bin/MIOpenDriver","args":[JSONLIST],"x":"-g 2"}`,
		"an indented list":     "[\n  \"MIOpenDriver\",\n  JSONLINES\n]",
		"a YAML list":          "command: MIOpenDriver\nargs:\n  - YAMLLIST\nimage: rocm",
		"commas":               "MIOpenDriver,CSVLIST",
		"JSON records":         `[{"msg": "CMD -F 1", "x": [1]}, {"msg": "done"}]`,
		"JSON escapes":         `{"msg":"\u001b[1m.\/MIOpenDriver\u001b[0m\tconv SHAPE -m \"conv\" -F 1 \u003e log"}`,
		"wrapped JSON lines":   `{"log":"CMD\n","stream":"stderr"}` + "\n" + `{"log":"-F 1 -t 1\n","stream":"stderr"}`,
		"a notebook":           `"!CMD \\\n",` + "\n" + `"  -F 1\n",`,
		"logfmt":               `level=info msg="CMD -F 1" args="-g 2"`,
		"wrapped":              "CMD\n-F 1 -t 1\n",
		"double spaced":        "CMD\r\n\r\n    -F 1 -t 1\r\n",
		"before a value":       "CMD -F\n1 -m\nconv",
		"before the kind":      "./bin/MIOpenDriver\nconv\nSHAPE\n-F 1",
		"inside a flag":        "CMD -\nF 1 --in_lay\nout NCHW",
		"a spaced backslash":   "CMD -F 2 \\  \n -F 1",
		"a lost line end":      "CMD \\ -F 1",
		"cmd.exe":              "CMD ^\r\n -F 1",
		"PowerShell":           "CMD `\r\n -F 1",
		"a quoted mail":        "> > CMD\n> > -F 1 -t 1\n\nThanks",
		"a comment":            "# CMD\n# -F 1",
		"ranks":                "[rank3]: CMD -F\n[rank3]: 1",
		"MPI":                  "[1,0]<stderr>:CMD \\\n[1,0]<stderr>:-F 1",
		"timestamps":           "2026-01-02T03:04:05.9Z INFO ./CMD\n2026-01-02T03:04:06.01Z INFO -F 1",
		"line numbers":         "  9\tCMD\n 10\t-F 1",
		"a fence":              "```sh\n$ CMD -F 1\n```\n",
		"bold":                 "**MIOpenDriver** conv SHAPE **-F 1**",
		"a table":              "| 1 | `CMD -F 1` | -3% |",
		"markdown escapes":     `CMD \-F 1 \--in\_layout NCHW`,
		"HTML":                 "<p><code>CMD<br>-F&nbsp;1 -m &quot;conv&quot;</code></p>",
		"a word processor":     "“CMD –F 1 —in_layout ‘NCHW’ −t\u200b 1”",
		"a question":           "Why so slow: CMD -F 1? (-F 2 is fine)",
		"grep's colours":       "\x1b[01;31m\x1b[KMIOpen\x1b[m\x1b[KDriver conv SHAPE -F 1\x1b[?25h",
		"spelt-out colours":    "^[[32mCMD ^[[1m-F 1#033[0m",
	} {
		if got := describe(t, expand(text)); got != oneForward {
			t.Errorf("%s: %q gives\n%s", name, text, got)
		}
	}
}

func TestEveryWidthOfTerminal(t *testing.T) {
	command := "./bin/MIOpenDriver convfp16 " + shapeFlags + " --in_layout NCHW -m conv -F 1 -t 1"
	for width := len("./bin/MIOpenDriver"); width < len(command); width++ {
		var wrapped strings.Builder
		for start := 0; start < len(command); start += width {
			wrapped.WriteString(command[start:min(start+width, len(command))] + "\n")
		}
		first, _, _ := strings.Cut(describe(t, wrapped.String()), "\n")
		if first != shapeName+"-fp16 [forward]" {
			t.Errorf("%q gives %s", &wrapped, first)
		}
	}
}

func TestWhatIsNotUsedIsReported(t *testing.T) {
	const unused = "left out: no MIOpenDriver command with flags"
	for text, want := range map[string][]string{
		"MIOpenDriver is slow\nCMD -F 1\nmake MIOpenDriver -j 8\nMIOpenDriver conv\nMIOpenDriver, MIOpenDriver": {
			oneForward, "line 1 (and 3 more): " + unused,
		},
		"MIOpenDriver conv --help": {"line 1: " + unused},
		"CMD -F 1 --gpubuffer_check 1 --use_hip_graph 0 -N 1": {
			oneForward, "ignored --gpubuffer_check", "ignored --use_hip_graph", "ignored -N",
		},
		"CMD --verbose -& 1 --new=2 -~ 0 -F 1": {oneForward, "ignored --verbose", "ignored -&", "ignored --new"},
		"CMD -F 1\n-F 2":                       {oneForward, "line 2: left out: flags"},
		"CMD\nEpoch 1\n-F 1 -t 1":              {allPasses, "line 3: left out: flags"},
		"CMD\nbob: -F 1":                       {allPasses, "line 2: left out: flags"},
		"MIOpenDri\nver conv SHAPE":            {"line 2: left out: flags"},
		"CMD $MORE":                            {allPasses, `ignored "$MORE"`},
		"MIOpenDriver conv $ARGS":              {unused, `ignored "$ARGS"`},
		"CMD ...":                              {allPasses, `ignored "..."`},
		"CMD -F 1 -u 1,1":                      {oneForward, "ignored a number"},
		"CMD -F 1 -t 1\n0 -V 0":                {oneForward, `joined "1" and "0"`},
		"MIOpenDriver conv $ARGS -F 1":         {`refused line 1: "$ARGS" stands among the flags`},
		"MIOpenDriver ${kind} SHAPE":           {`refused line 1: "${kind}" is not supported`},
		"MIOpen(HIP): Command [Log] ./CMD":     {allPasses, "cut short"},
	} {
		got := describe(t, expand(text))
		for _, part := range want {
			if !strings.Contains(got, part) {
				t.Errorf("%q: no %q in\n%s", text, part, got)
			}
		}
	}
}

func TestMeaningOfDriverFlags(t *testing.T) {
	const (
		logged = "MIOpenDriver conv -n 1 -c 4 -H 5 -W 5 -k 8 -y 3 -x 3 -p 0 -q 0 -u 1 -v 1 -l 1 -j 1 -m trans -g 2 -F 1"
		typed  = "MIOpenDriver conv -n 1 -c 4 -H 5 -W 5 -F 1 -m trans -g 2 "
		k16    = "n1-c4-5x5-k16-f3x3-g2-trans [forward]\nnote line 1: "
	)
	for text, want := range map[string]string{
		logged + " -t 1":                       k16 + "-k 8 is read as one group's",
		"Command [LogCmd] " + typed + "-k 8":   k16 + "-k 8 is read as one group's",
		typed + "-k 16":                        k16 + "-k 16 is read as all",
		typed + "-k 1":                         "n1-c4-5x5-k2-f3x3-g2-trans [forward]\nnote",
		"CMD -F 1 -M 0":                        shapeName + "-tf32 [forward]",
		"CMD -F 1 -M 1":                        oneForward,
		"MIOpenDriver convfp16 SHAPE -M 0":     shapeName + "-fp16 [",
		"MIOpenDriver CBAInfer -F 4 SHAPE":     shapeName + "-bias-relu0 [forward]",
		"MIOpenDriver CBAInfer -F 5 -c 2":      "n32-c2-32x32-k32-f3x3-relu0 [forward]",
		"MIOpenDriver CBAInferfp16 -F 6 SHAPE": shapeName + "-bias-fp16 [forward]",
		"MIOpenDriver CBAInfer SHAPE -M 0":     shapeName + "-bias-relu0 [forward]\nnote line 1: the batch norm",
		"MIOpenDriver CBAInfer -F 3 SHAPE":     shapeName + "-bias [forward]\nnote line 1: the batch norm",
		"MIOpenDriver CBAInfer -F 2 -n 2 -m 1": "note line 1: left out: ",
		"MIOpenDriver CBAInfer -F 7":           "refused line 1: --fusion_mode is 7",

		"MIOpenDriver CBAInfer -F 5 -m 8 -A 0.1 SHAPE": shapeName + "-relu0.1 [forward]",
		"MIOpenDriver CBAInfer -F 4 -m 2 SHAPE":        shapeName + "-bias [forward]\nnote line 1: activation 2",
	} {
		if got := describe(t, expand(text)); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got\n%s\nwant\n%s", text, got, want)
		}
	}
}

func TestPastedJSON(t *testing.T) {
	const layer, runs = `{"x": [1, 1, 4], "w": [1, 1, 2]`, "n1-c1-4-k1-f2 [forward backward-data backward-weights]"
	name, _ := json.Marshal(expand("CMD"))
	for text, want := range map[string]string{
		"L}":                                 runs,
		"L}\nL}\n":                           runs + "\n" + runs,
		"L},\nL},\n":                         runs + "\n" + runs,
		"```json\n[L}]\n```\n":               runs,
		"Layers:\n\n[L},\n7]":                runs + "\nrefused line 4: entry 2",
		"Try\n```\n[L}]\n```\nand L}":        runs + "\nnote line 4: left out: the text after",
		`{"layers": [L}]}`:                   runs,
		`[L, "name": ` + string(name) + `}]`: expand("CMD") + " [forward",
		`[L, "padding": [1]}]`: runs + "\n" +
			`note line 1: ignored the field "padding": did you mean "pad"?`,
		"[L, \"strides\": 2},\nL, \"strides\": 2}]": runs + "\n" + runs + "\n" +
			`note line 1 (and 1 more): ignored the field "strides": did you mean "stride"?`,
		`[L, "Pad": [1], "pad": [0]}]`: runs + "\n" + `note line 1: the field "pad" is given twice`,
		`[L, "pad": [null]}]`:          "refused line 1: entry 1: field pad holds a null",
		`[L, "groups": null}]`:         "refused line 1: entry 1: field groups holds a null",
		`[{"input": [1, 1, 4]}]`:       "refused line 1: entry 1: has no field x",
		"[L},\n]":                      "error: line 2: bad JSON: a comma",
		"[L} // small\n]":              "error: line 1: bad JSON: comments",
		"[{'x': [1, 1, 4]}]":           "error: line 1: bad JSON: want straight double quotes",
		"{“x”: [1, 1, 4]}":             "error: line 1: bad JSON: want straight double quotes",
		`[L, "transposed": True}]`:     "error: line 1: bad JSON: want true or false",
	} {
		text = strings.NewReplacer("L}", layer+"}", "L,", layer+",").Replace(text)
		got := describe(t, text)
		if !strings.HasPrefix(got, want) || strings.HasSuffix(want, runs) && got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", text, got, want)
		}
	}
}
