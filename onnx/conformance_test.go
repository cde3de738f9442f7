package onnx_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/onnx"
	"github.com/pkg/errors"
	"gorgonia.org/tensor"
)

const (
	// debianData holds ONNX's own tests. The counts are those of version 1.12; later releases have more.
	debianData                = "/usr/share/libonnx-testdata/data"
	debianTests, debianPassed = 1072, 747
)

// leftOut has all that a test may be refused for, by the words of the error.
var leftOut = map[string][]string{
	"recurrent layers":           {"GRU", "LSTM", "RNN", "ReverseSequence"},
	"quantised operators":        {"Quantize", "Dequantize", "QLinear", "ConvInteger", "MatMulInteger"},
	"control flow on data":       {"If on data", "Loop", "Scan"},
	"sequences and strings":      {"Sequence", "a sequence, a map or an optional", "ONNX's type 8", "TfIdfVectorizer"},
	"training and randomness":    {"ai.onnx.preview.training", "Loss", "training mode", "Bernoulli", "Random"},
	"signal processing":          {"DFT", "STFT", "Window", "MelWeightMatrix"},
	"shapes that depend on data": {"Compress", "NonZero", "NonMaxSuppression", "Unique"},
	"indexing by data": {
		"GatherElements", "GatherND", "GridSample", "MaxUnpool", "OneHot", "RoiAlign", "Scatter", "TopK",
	},
	"other operators": {"BitShift", "CumSum", "Det", "Einsum", "EyeLike", "Trilu"},
}

// truncates reports whether a test's data cuts a bfloat16 short, where later releases of ONNX round it. ONNX's
// runner passes either, since it compares the bits as integers, to a thousandth. Here only the last bit may differ.
func truncates(folder string) bool { return strings.Contains(folder, "FLOAT_to_BFLOAT16") }

func debianFolders(t *testing.T) (folders []string) {
	models, err := filepath.Glob(filepath.Join(debianData, "*", "*", "model.onnx"))
	ok(t, err)
	if len(models) == 0 {
		testenv.Missing(t, "ONNX's test data", "apt-get install libonnx-testdata")
	}
	if len(models) < debianTests {
		t.Fatalf("found %d tests, want at least %d", len(models), debianTests)
	}
	for _, path := range models {
		folders = append(folders, filepath.Dir(path))
	}
	return folders
}

func TestONNXsOwnTests(t *testing.T) {
	counts, ran := map[string]int{}, 0
	folders := debianFolders(t)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			ran++
			err := checkONNXTest(t, folder)
			switch {
			case errors.Is(err, onnx.ErrUnsupported):
				counts[reasonFor(t, strings.TrimPrefix(err.Error(), "onnx.Open "+folder))]++
			case err != nil:
				t.Fatal(err)
			default:
				counts["passed"]++
			}
		})
	}
	t.Log(counts)
	if ran == len(folders) && counts["passed"] < debianPassed { // -run may have chosen fewer
		t.Errorf("%d tests passed, want at least %d", counts["passed"], debianPassed)
	}
}

func reasonFor(t *testing.T, refusal string) string {
	for _, reason := range slices.Sorted(maps.Keys(leftOut)) {
		if slices.ContainsFunc(leftOut[reason], func(words string) bool { return strings.Contains(refusal, words) }) {
			return reason
		}
	}
	t.Fatalf("the test is in scope, but was refused: %s", refusal)
	return ""
}

func TestONNXsOwnTestsOnTheDouble(t *testing.T) {
	debianFolders(t)
	sample := "maxpool_2d_dilations|reflect_pad"
	if testenv.Long() {
		sample += "|Conv2d_groups|gemm_all_attributes|softmax_axis_1|argmax_keepdims_example|gather_0|tan"
	}
	double := gputest.NewDouble(t, gputest.Options{})
	testenv.Rerun(t, "^TestONNXsOwnTests$/^test_("+sample+")$",
		append(double.Env(), "FINDCONV_DEVICE=rocm", "FINDCONV_FIND_MODE=fast")...)
	if counts := double.Counts(); counts.Launches == 0 || counts.LiveBytes != 0 {
		t.Errorf("the GPU has %+v: want some launches, and no memory left after Close", counts)
	}
}

func readTensor(t *testing.T, folder, role string, i int) *file.Tensor {
	data, err := os.ReadFile(filepath.Join(folder, fmt.Sprintf("%s_%d.pb", role, i)))
	ok(t, err)
	decoded, err := file.DecodeTensor(data, 1<<30)
	ok(t, err)
	if decoded.Type == file.Uint16 && strings.Contains(folder, "BFLOAT16") { // NumPy had no such type
		return file.NewTensor(file.BFloat16, decoded.Shape, func(i int) float64 {
			return float64(math.Float32frombits(uint32(decoded.Data.At(file.Uint16.Carrier(), i)) << 16))
		})
	}
	return decoded
}

func denseOf(from *file.Tensor, dtype tensor.Dtype) *tensor.Dense {
	size := ir.Size(from.Shape)
	backing := reflect.MakeSlice(reflect.SliceOf(dtype.Type), size, size)
	for i := range size {
		number := from.Data.At(from.Type.Carrier(), i)
		if dtype == tensor.Bool {
			backing.Index(i).SetBool(number != 0)
		} else {
			backing.Index(i).Set(reflect.ValueOf(number).Convert(dtype.Type))
		}
	}
	switch {
	case size == 0:
		return tensor.New(tensor.Of(dtype), tensor.WithShape(from.Shape...))
	case len(from.Shape) == 0:
		return tensor.New(tensor.FromScalar(backing.Index(0).Interface()))
	}
	return tensor.New(tensor.WithShape(from.Shape...), tensor.WithBacking(backing.Interface()))
}

func elementOf(of tensor.Tensor, i int) float64 {
	v := reflect.ValueOf(of.(*tensor.Dense).Get(i))
	if v.Kind() != reflect.Bool {
		return v.Convert(reflect.TypeFor[float64]()).Float()
	}
	if v.Bool() {
		return 1
	}
	return 0
}

// checkONNXTest returns the error of Open or Run, and fails the test for a wrong result.
func checkONNXTest(t *testing.T, folder string) error {
	model, err := onnx.Open(filepath.Join(folder, "model.onnx"))
	if err != nil {
		return err
	}
	defer model.Close()
	data, inputs := filepath.Join(folder, "test_data_set_0"), map[string]tensor.Tensor{}
	for i, in := range model.Inputs() {
		given := readTensor(t, data, "input", i)
		if in.Name == "like" { // only its type counts, and some files lack the shape that their model declares
			given = file.NewTensor(given.Type, in.Shape, func(int) float64 { return 0 })
		}
		inputs[in.Name] = denseOf(given, in.Dtype)
	}
	outputs, err := model.Run(t.Context(), inputs)
	if err != nil {
		return err
	}
	for i, out := range model.Outputs() {
		got, want := outputs[out.Name], readTensor(t, data, "output", i)
		if got.Dtype() != out.Dtype || !slices.Equal(got.Shape(), want.Shape) {
			t.Fatalf("%s is %v %v, want %v %v", out.Name, got.Dtype(), []int(got.Shape()), out.Dtype, want.Shape)
		}
		for j := range ir.Size(want.Shape) {
			g, w := elementOf(got, j), want.Data.At(want.Type.Carrier(), j)
			if !withinONNXTolerance(g, w) && !(truncates(folder) && g/w > 1 && g/w <= 1+0x1p-7) {
				t.Fatalf("element %d of %s is %v, want %v", j, out.Name, g, w)
			}
		}
	}
	return nil
}

// withinONNXTolerance is as strict as ONNX's own runner, but for sums that cancel.
func withinONNXTolerance(got, want float64) bool {
	return got == want || math.IsNaN(got) && math.IsNaN(want) ||
		!math.IsInf(want, 0) && math.Abs(got-want) <= 1e-6+1e-3*math.Abs(want)
}
