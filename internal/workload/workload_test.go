package workload

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"golang.org/x/text/encoding/unicode"
)

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// describe gives a line for each item, refusal and note.
func describe(t *testing.T, text string) string {
	t.Helper()
	f, err := Read(strings.NewReader(text))
	if err != nil {
		return "error: " + err.Error()
	}
	var lines []string
	for _, item := range f.Items {
		lines = append(lines, fmt.Sprint(item.Name, " ", item.Passes))
	}
	for _, r := range f.Refused {
		lines = append(lines, "refused "+r.String())
	}
	for _, r := range f.Notes {
		lines = append(lines, "note "+r.String())
	}
	return strings.Join(lines, "\n")
}

var samples = map[string]string{
	"training.log": `n2-c3-16x16-k8-f7x7-p3x3-s2x2 [forward backward-weights]
n2-c8-8x8-k8-f3x3-p1x1-g2-fp16 [backward-data]
n1-c4-4x6x6-k2-f2x2x2-s2x2x2-trans-bf16 [forward]
refused line 7 (and 1 more): "convint8" is not supported: want conv, convfp16 or convbfp16
note line 3 (and 1 more): left out: "bnorm" is not a convolution
note line 5: layout "NHWC" runs as NCHW`,
	"layers.json": `stem [forward backward-data backward-weights]
n1-c4-9-k6-f3-s2-g2-trans-op1 [forward backward-data backward-weights]
refused line 4: entry 3: filter [4 2 3 3] has 2 input channels: ` +
		`want 3 on its second axis, for input [1 3 8 8] with groups = 1
note line 2: ignored the field "note"`,
}

func TestSamplesReadAlikeFromWindows(t *testing.T) {
	for name, want := range samples {
		text := sample(t, name)
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		utf16 := func(order unicode.Endianness) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
			return encoded
		}
		for form, saved := range map[string]string{
			"plain": text, "CRLF": crlf, "a mark": "\ufeff" + crlf, "no last newline": strings.TrimSpace(text),
			"UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		} {
			if got := describe(t, saved); got != want {
				t.Errorf("%s, %s:\n%s\nwant\n%s", name, form, got, want)
			}
		}
	}
}

func TestCommandAmongOtherText(t *testing.T) {
	const flags, want = "-n 2 -c 4 -F 1", "n2-c4-32x32-k32-f3x3 [forward]"
	for _, text := range []string{
		"\n\n[2026-01-02 03:04:05] [rank0] ./bin/MIOpenDriver conv " + flags + "\n\n",
		"[1,0]<stderr>:MIOpenDriver\tconv\u00a0" + flags + " took 3 ms - slow",
		`{"message": "ran /opt/rocm/bin/MIOpenDriver conv ` + flags + `", "level": "info"}`,
		`{"message":"MIOpenDriver conv ` + flags + `","level":"info"}`,
		`{"log":"MIOpenDriver conv ` + flags + `\n","stream":"stderr"}`,
		`MIOpenDriver conv -m "conv" --in_layout 'NCHW' ` + flags + ` # -n 9`,
		`"C:\Program Files\MIOpenDriver.exe" conv ` + flags + " > out.txt -n 9",
		"Run `MIOpenDriver conv " + flags + "`. The MIOpenDriver convolution, or \"MIOpenDriver conv\", is slow.",
		"MIOpenDriver conv " + flags + " 2>&1 | tee -a log",
		"MIOpenDriver conv " + flags + "; ls -l",
		"\x1b[32mMIOpenDriver\x1b[0m conv " + flags + "\x1b[0m",
		"MIOpenDriver conv -n 2 \\\n  -c 4 \\\r\n  -F 1\n",
		"10%|#\r20%|##\rMIOpenDriver conv " + flags + "\r30%|### -c 9",
		"\xff\x00 MIOpenDriver conv --batchsize=2 --in_channels 04 -n 2 -F 1",
		"MIOpenDriver conv " + flags + " ./bin/MIOpenDriver conv " + flags + " -t 1",
		"MIOpenDriver conv " + flags + " -w 1 -C dir -P 0 -o 0 -M 1 -r 0 -i 5 -V 0 -s 1 -S 85 -I NCHW -g 0 -U -1",
		strings.Repeat("50%|#####\r", MaxLineBytes/5) + "MIOpenDriver conv " + flags,
	} {
		if got := describe(t, text); got != want {
			t.Errorf("%.100q:\n%s", text, got)
		}
	}
}

func TestFlagsStartFromTheirDefaults(t *testing.T) {
	got := describe(t, "MIOpenDriver conv -F 1 -u 2 --relu_slope 2 --pad_end_h 1\n"+
		"MIOpenDriver conv -n 7 --relu_slope x\nMIOpenDriver conv -F 1")
	const want = "n100-c3-32x32-k32-f3x3-pe1x0-s2x1-relu2 [forward]\nn100-c3-32x32-k32-f3x3 [forward]\nrefused line 2"
	if !strings.HasPrefix(got, want) {
		t.Error(got)
	}
}

func TestFlags(t *testing.T) {
	short := "-n 2 -c 6 -k 4 -g 2 -! 11 -H 12 -W 13 -@ 2 -y 3 -x 4 -$ 1 -p 2 -q 3 " +
		"-# 2 -u 3 -v 4 -^ 3 -l 2 -j 1 -% 1 -Y 2 -X 3 -_ 3 -m trans -F 6 -b 1"
	long := "--batchsize 2 --in_channels 6 --out_channels 4 --group_count 2 --in_d 11 --in_h 12 --in_w 13 " +
		"--fil_d 2 --fil_h 3 --fil_w 4 --pad_d 1 --pad_h 2 --pad_w 3 " +
		"--conv_stride_d 2 --conv_stride_h 3 --conv_stride_w 4 --dilation_d 3 --dilation_h 2 --dilation_w 1 " +
		"--trans_output_pad_d 1 --trans_output_pad_h 2 --trans_output_pad_w 3 " +
		"--spatial_dim 3 --mode trans --forw 6 --bias 1"
	want := conv.Layer{
		X: []int{2, 6, 11, 12, 13}, W: []int{6, 2, 2, 3, 4}, Groups: 2, Transposed: true,
		Pad: []int{1, 2, 3}, PadEnd: []int{1, 2, 3},
		Stride: []int{2, 3, 4}, Dilation: []int{3, 2, 1}, OutputPad: []int{1, 2, 3},
		Epilogue: conv.Epilogue{Bias: true},
	}
	for _, flags := range []string{short, long} {
		f, err := Read(strings.NewReader("MIOpenDriver conv " + flags))
		if err != nil || len(f.Items) != 1 || !reflect.DeepEqual(f.Items[0].Layer, want) {
			t.Errorf("%s:\n%+v, error %v", flags, f, err)
		}
	}
}

func TestOneCommand(t *testing.T) {
	for flags, want := range map[string]string{
		"-t 1":                            "n100-c3-32x32-k32-f3x3 [forward backward-data backward-weights]",
		"-n 010 -F 5":                     "n10-c3-32x32-k32-f3x3 [forward backward-weights]",
		"--in_d 0 --conv_stride_d 0 -Y 1": "n100-c3-32x32-k32-f3x3 [",
		"-z valid -p 4":                   "n100-c3-32x32-k32-f3x3 [",
		"-z same -y 5 -W 33 -u 2 -v 2":    "n100-c3-32x33-k32-f5x3-p1x1-s2x2 [",
		"-z same -l 2":                    "pad_mode has no effect",
		"-z same -u 0":                    "stride [0 1] is too small",
		"-n 0":                            "has an axis of size 0",
		"-n 1e3":                          "want a whole number",
		"-n 1,000":                        "want a whole number",
		"-n 2 -c ${channels} -k 4":        "want a whole number",
		"-n 2.5":                          "want a whole number",
		"-n 99999999999999999999":         "out of range",
		"-n 9999999999":                   "is too large",
		"-n":                              "needs an argument",
		"-n -c 4":                         "want a whole number",
		"-n 2 oops -c 4":                  `"oops" stands among the flags`,
		"--frob 1":                        "none of its flags is known",
		"-g 2":                            "2 groups do not divide both 3 input and 32 output channels",
		"-y 33":                           "larger than the padded input",
		"-_ 4":                            "want 2 or 3",
		"-F 8":                            "--forw is 8",
		"-m deconv":                       `--mode is "deconv"`,
		"-r 1":                            "only padding with zeros",
		"--relu_slope NaN":                "want a finite number",
		"--in_cast_type fp8":              `--in_cast_type "fp8" is not supported`,
	} {
		if got := describe(t, "MIOpenDriver conv "+flags); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}

func TestJSON(t *testing.T) {
	const good = `{"x": [1, 1, 4], "w": [1, 1, 2]`
	for text, want := range map[string]string{
		"[" + good + "},\n" + good + ",}]":    "error: line 2: bad JSON",
		"[" + good + "}":                      "error: line 1: bad JSON",
		"[" + good + "}] more":                "error: line 1: bad JSON",
		"[" + good + "},\n\n 7]":              "refused line 3: entry 2: is a number",
		"[" + good + `, "pad": [1.5]}]`:       "field pad holds a number 1.5: want int",
		"[" + good + `, "groups": 0}]`:        "groups is 0",
		"[" + good + `, "gpu_batch": -1}]`:    "with gpu_batch",
		"[" + good + `, "want": {"y": [1]}}]`: "n1-c1-4-k1-f2 [forward",
	} {
		if got := describe(t, text); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestLimits(t *testing.T) {
	huge, err := os.Create(filepath.Join(t.TempDir(), "huge.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer huge.Close()
	if err := huge.Truncate(MaxLogBytes + 1); err != nil {
		t.Fatal(err)
	}
	letters, spaces := strings.Repeat("x", MaxLineBytes), strings.Repeat(" ", 4096)
	for want, input := range map[string]io.Reader{
		"is too large: the limit is 1024 MiB": huge,
		"line 2 is too long":                  io.MultiReader(strings.NewReader("\n"), &endless{text: letters}),
		"is too large: the limit is 64 MiB":   io.MultiReader(strings.NewReader("[{"), &endless{text: spaces}),
		"the entry is too long":               strings.NewReader(`[{"name": "` + letters + `"}]`),
		"too many problems":                   strings.NewReader("[{}" + strings.Repeat(",0", MaxItems) + "]"),
	} {
		if _, err := Read(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want %s", err, want)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add(sample(f, "training.log"))
	f.Add("MIOpenDriver conv -n 2 \\\n -z same -u 2 --pad_end_w 1 --relu_slope 0.1")
	f.Add(`"MIOpenDriver convfp16 -_ 3 -m trans -g 3 -k 6 -% 1 -# 2",`)
	f.Fuzz(checkItems)
}

func FuzzJSON(f *testing.F) {
	f.Add(sample(f, "layers.json"))
	f.Add("```\n{\"layers\": [{\"x\": [1, null], \"W\": 2}]}\n```")
	f.Fuzz(checkItems)
}

// checkItems checks that whatever a reader lets through is a sound problem.
func checkItems(t *testing.T, text string) {
	f, _ := Read(strings.NewReader(text))
	for _, item := range f.Items {
		for _, pass := range item.Passes {
			p, err := item.OnGPU().Layer.Problem(pass)
			x, w, y := p.Len(conv.X), p.Len(conv.W), p.Len(conv.Y)
			if err != nil || min(x, w, y) < 1 || max(x, y) > conv.MaxElements {
				t.Errorf("%+v gives %v, error %v", item, p, err)
			}
		}
	}
	for _, r := range append(f.Refused, f.Notes...) {
		if r.Line < 1 || r.Line > 1+strings.Count(text, "\n") {
			t.Errorf("there is no %v", r)
		}
	}
}

func BenchmarkLog(b *testing.B) {
	log := strings.Repeat(sample(b, "training.log"), 1000)
	b.SetBytes(int64(len(log)))
	for b.Loop() {
		if _, err := Read(strings.NewReader(log)); err != nil {
			b.Fatal(err)
		}
	}
}
