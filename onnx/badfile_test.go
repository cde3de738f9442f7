package onnx_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/findconv/findconv/internal/onnx/file"
	pb "github.com/findconv/findconv/internal/testkit/onnxtest"
	"github.com/findconv/findconv/onnx"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"gorgonia.org/tensor"
)

const classifierPath = "testdata/classifier.onnx"

// smallLimit is the memory limit under which bad files are opened.
const smallLimit = 1 << 20

func openBytes(data []byte, opts ...onnx.Option) (*onnx.Model, error) {
	return onnx.OpenFS(fstest.MapFS{"model.onnx": {Data: data}}, "model.onnx", opts...)
}

// allocatedBy counts all the bytes that a function allocates, even those that it soon drops.
func allocatedBy(f func()) uint64 {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	before := allocated[0].Value.Uint64()
	f()
	metrics.Read(allocated)
	return allocated[0].Value.Uint64() - before
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v: want one with %q", err, part)
		}
	}
}

// adding is a model that adds its tensor "w" to its input.
func adding(w ...[]byte) []byte {
	return pb.Model(pb.Input("x", 2), pb.Node("y", "Add", []string{"x", "w"}), pb.Output("y"), slices.Concat(w...))
}

func pair(a, b float32) map[string]tensor.Tensor {
	return map[string]tensor.Tensor{"x": tensor.New(tensor.WithBacking([]float32{a, b}))}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	data, err := os.ReadFile(classifierPath)
	ok(t, err)
	for length := 1; length < len(data) && !t.Failed(); length++ {
		_, err := openBytes(data[:length])
		wantError(t, err, "cut short")
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	var nested []byte
	for range 500 {
		nested = pb.Node("y", "If", []string{"x"}, pb.Attribute("then_branch", nested))
	}
	shaped := func(shape ...int) []byte { return adding(pb.Floats("w", shape, 1, 2)) }
	relu := func(output, input string) []byte { return pb.Node(output, "Relu", []string{input}) }
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":    {nil, "is empty"},
		"web page": {[]byte("<!DOCTYPE html>"), "web page"},
		"archive":  {[]byte("PK\x03\x04\x00\x00\x08\x08"), "not an ONNX model"},
		"Git LFS":  {[]byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"), "git lfs pull"},

		"cycle":          {pb.Model(relu("a", "b"), relu("b", "a"), pb.Output("b")), "cycle through Relu"},
		"own input":      {pb.Model(relu("a", "a"), pb.Output("a")), "cycle through Relu"},
		"missing tensor": {adding(), `nothing gives a value to "w"`},
		"two values":     {adding(relu("w", "x"), relu("w", "x")), `"w", which has a value already`},
		"no outputs":     {pb.Model(pb.Input("x", 2)), "no outputs"},
		"deep nesting":   {pb.Model(nested), "nested more than 16 deep"},

		"too few elements":  {shaped(1 << 28), `"w" has 2 elements: want 268435456`},
		"too many elements": {shaped(1), `"w" has 2 elements: want 1`},
		"overflow":          {shaped(1<<16, 1<<16, 1<<16, 1<<16), "impossible shape"},
		"overflow to 2":     {shaped(math.MaxInt, math.MaxInt, 2), "impossible shape"},
		"negative size":     {shaped(-1, -2), "impossible shape"},
		"many axes":         {shaped(slices.Repeat([]int{1}, 100)...), "100 axes"},
		"length that lies":  {[]byte("\x3a\xff\xff\xff\xff\xff\xff\xff\x7f"), "cut short"},

		"large file":  {make([]byte, smallLimit+1), "memory limit"},
		"many inputs": {pb.Model(slices.Repeat(pb.Field(11), smallLimit/4)), "memory limit"},
		"long list": {
			adding(pb.Tensor("w", file.Int64, []int{2}, pb.Field(7, make([]byte, smallLimit/2)))), "memory limit",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			bytes := allocatedBy(func() { _, err = openBytes(c.data, onnx.WithMemoryLimit(smallLimit)) })
			wantError(t, err, "model.onnx", c.want)
			if bytes > 8*smallLimit { // a list that grows leaves shorter copies behind
				t.Errorf("it took %d bytes", bytes)
			}
		})
	}
}

func TestTooManyNodesAreRefused(t *testing.T) {
	_, err := openBytes(pb.Model(slices.Repeat(pb.Node("y", "Relu", nil), 100_001)))
	wantError(t, err, "more than 100000 nodes")
}

func TestExternalDataMustBeInTheFolder(t *testing.T) {
	outside := t.TempDir()
	folder := filepath.Join(outside, "model")
	ok(t, os.MkdirAll(filepath.Join(folder, "below"), 0o777))
	oneAndTwo := []byte("skip\x00\x00\x80\x3f\x00\x00\x00\x40")
	ok(t, os.WriteFile(filepath.Join(outside, "data"), oneAndTwo, 0o666))
	ok(t, os.WriteFile(filepath.Join(folder, "below", "data"), oneAndTwo, 0o666))
	open := func(location string, size int, entries ...[]byte) (*onnx.Model, error) {
		path := filepath.Join(folder, "model.onnx")
		w := pb.Tensor("w", file.Float32, []int{size}, pb.External("location", location), slices.Concat(entries...))
		ok(t, os.WriteFile(path, adding(w), 0o666))
		return onnx.Open(path)
	}

	model, err := open("below/data", 2, pb.External("offset", "4"))
	ok(t, err)
	defer model.Close()
	outputs, err := model.Run(t.Context(), pair(5, 7))
	ok(t, err)
	if got := outputs["y"].Data().([]float32); !slices.Equal(got, []float32{6, 9}) {
		t.Errorf("got %v", got)
	}

	for _, location := range []string{"../data", `..\data`, "below/../../data", filepath.Join(outside, "data")} {
		_, err = open(location, 2)
		wantError(t, err, `tensor "w"`, "outside the model's folder")
	}
	_, err = open("absent", 2)
	if wantError(t, err, `tensor "w" keeps its data in "absent"`); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not fs.ErrNotExist", err)
	}
	_, err = open("below", 2)
	wantError(t, err, "not a plain file")
	_, err = open("below/data", 1<<28)
	wantError(t, err, "cut short")
	_, err = open("below/data", 2, pb.External("offset", fmt.Sprint(math.MaxInt)))
	wantError(t, err, "cut short")
	_, err = open("below/data", 2, pb.External("offset", "-4"))
	wantError(t, err, `offset "-4"`)
	_, err = open("below/data", 2, pb.External("length", "12"))
	wantError(t, err, "has 12 bytes", "want 8")

	if err := os.Symlink(filepath.Join("..", "data"), filepath.Join(folder, "link")); err != nil {
		t.Skip("links cannot be made: ", err)
	}
	ok(t, os.Symlink(outside, filepath.Join(folder, "up")))
	for _, location := range []string{"link", "up/data"} {
		_, err = open(location, 2)
		wantError(t, err, "must be in the model's folder")
		_, err = onnx.OpenFS(os.DirFS(outside), "model/model.onnx")
		wantError(t, err, "must be in the model's folder")
	}
}

func TestOneErrorListsAllThatIsUnsupported(t *testing.T) {
	_, err := openBytes(pb.Model(
		pb.Input("x", 2),
		pb.Node("a", "LSTM", []string{"x"}),
		pb.Node("b", "LSTM", []string{"a"}),
		pb.Node("c", "QLinearConv", []string{"b"}),
		pb.Node("d", "If", []string{"c"}),
		pb.Node("y", "Relu", []string{"d"}, pb.Texts(7, "com.example")),
		pb.Output("y"),
	))
	wantError(t, err, "LSTM (2×)", "QLinearConv (1×)", "If on data", "com.example.Relu")
	if !errors.Is(err, onnx.ErrUnsupported) {
		t.Errorf("%v is not ErrUnsupported", err)
	}
}

func TestASmallFileCannotAskForMuchMemory(t *testing.T) {
	model, err := openBytes(pb.Model(
		pb.Input("x", 2), pb.Ints("shape", 1<<27, 2), pb.Node("y", "Expand", []string{"x", "shape"}), pb.Output("y"),
	), onnx.WithMemoryLimit(smallLimit))
	ok(t, err)
	defer model.Close()
	_, err = model.Run(t.Context(), pair(1, 2))
	if wantError(t, err, `Expand node "y"`); !errors.Is(err, onnx.ErrMemoryLimit) {
		t.Errorf("%v is not ErrMemoryLimit", err)
	}
}

func TestAWrongInputIsNamed(t *testing.T) {
	model, err := onnx.Open(classifierPath)
	ok(t, err)
	defer model.Close()
	zeros := func(dtype tensor.Dtype, shape ...int) tensor.Tensor {
		return tensor.New(tensor.Of(dtype), tensor.WithShape(shape...))
	}
	for want, inputs := range map[string]map[string]tensor.Tensor{
		`"image" is float32 [1 8 8 3]: want float32 [-1 3 -1 -1]`: {"image": zeros(tensor.Float32, 1, 8, 8, 3)},
		`"image" is float32 [3 8 8]: want float32 [-1 3 -1 -1]`:   {"image": zeros(tensor.Float32, 3, 8, 8)},
		`"image" is float64 [1 3 8 8]: want float32 [-1 3 -1 -1]`: {"image": zeros(tensor.Float64, 1, 3, 8, 8)},
		`"image" is missing: want float32 [-1 3 -1 -1]`:           {},
		`"image" is a <nil>`:           {"image": nil},
		`no input "x": want ["image"]`: {"x": zeros(tensor.Float32, 1, 3, 8, 8)},
	} {
		_, err := model.Run(t.Context(), inputs)
		if wantError(t, err, want); !errors.Is(err, onnx.ErrInput) {
			t.Errorf("%v is not ErrInput", err)
		}
	}
}

// A name that two packages register makes a program panic as it starts.
func TestNoProtobufNamesAreRegistered(t *testing.T) {
	protoregistry.GlobalFiles.RangeFiles(func(f protoreflect.FileDescriptor) bool {
		if strings.Contains(strings.ToLower(f.Path()+string(f.Package())), "onnx") {
			t.Errorf("%s is registered", f.Path())
		}
		return true
	})
}
