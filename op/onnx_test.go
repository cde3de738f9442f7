package op_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"google.golang.org/protobuf/encoding/protowire"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const (
	onnxData    = "/usr/share/libonnx-testdata/data"
	onnxVectors = 46 // in ONNX 1.12; later releases have more
)

// The fields of onnx.proto that the vectors use.
const (
	modelGraph                                      = 7
	graphNode, graphInitializer, graphInput         = 1, 5, 11
	nodeInput, nodeOpType, nodeAttribute            = 1, 4, 5
	attrName, attrInt, attrString, attrInts         = 1, 3, 4, 8
	tensorDims, tensorFloats, tensorName, tensorRaw = 1, 4, 8, 9
	valueName                                       = 1
)

// message is a protocol buffer's fields by number, each value as its bytes.
type message map[protowire.Number][][]byte

func parse(t *testing.T, data []byte) message {
	m := message{}
	for len(data) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(data)
		ok(t, protowire.ParseError(tagSize))
		size := protowire.ConsumeFieldValue(number, wireType, data[tagSize:])
		ok(t, protowire.ParseError(size))
		value := data[tagSize:][:size]
		if wireType == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		m[number], data = append(m[number], value), data[tagSize+size:]
	}
	return m
}

func parseFile(t *testing.T, path string) message {
	data, err := os.ReadFile(path)
	ok(t, err)
	return parse(t, data)
}

func (m message) text(field protowire.Number) string { return string(slices.Concat(m[field]...)) }

func (m message) ints(field protowire.Number) (values ints) {
	for data := slices.Concat(m[field]...); len(data) > 0; {
		value, size := protowire.ConsumeVarint(data)
		values, data = append(values, int(value)), data[size:]
	}
	return values
}

func (m message) tensor(t *testing.T) *tensor.Dense {
	data := slices.Concat(append(m[tensorRaw], m[tensorFloats]...)...)
	floats := make([]float32, len(data)/4)
	_, err := binary.Decode(data, binary.LittleEndian, floats)
	ok(t, err)
	return tensor.New(tensor.WithShape(m.ints(tensorDims)...), tensor.WithBacking(floats))
}

func TestONNXVectors(t *testing.T) {
	models, err := filepath.Glob(filepath.Join(onnxData, "*", "*", "model.onnx"))
	ok(t, err)
	if len(models) == 0 {
		testenv.Missing(t, "ONNX's test vectors", "apt-get install libonnx-testdata")
	}
	found := 0
	for _, path := range models {
		graph := parse(t, parseFile(t, path)[modelGraph][0])
		if len(graph[graphNode]) != 1 {
			continue
		}
		node := parse(t, graph[graphNode][0])
		if node.text(nodeOpType) == "Conv" || node.text(nodeOpType) == "ConvTranspose" {
			found++
			dir := filepath.Dir(path)
			t.Run(filepath.Base(dir), func(t *testing.T) {
				checkONNX(t, graph, node, filepath.Join(dir, "test_data_set_0"))
			})
		}
	}
	if found < onnxVectors {
		t.Errorf("found %d vectors, want at least %d", found, onnxVectors)
	}
}

func checkONNX(t *testing.T, graph, node message, dataDir string) {
	values := map[string]*tensor.Dense{}
	for _, data := range graph[graphInitializer] {
		initializer := parse(t, data)
		values[initializer.text(tensorName)] = initializer.tensor(t)
	}
	files := 0
	for _, data := range graph[graphInput] {
		if name := parse(t, data).text(valueName); values[name] == nil {
			values[name] = parseFile(t, filepath.Join(dataDir, fmt.Sprintf("input_%d.pb", files))).tensor(t)
			files++
		}
	}

	g := gorgonia.NewGraph()
	var inputs [3]*gorgonia.Node
	for i, name := range node[nodeInput] {
		inputs[i] = graphtest.Variable(g, string(name), values[string(name)])
	}
	y, err := graphtest.Apply(onnxLayer(t, node, inputs[0].Shape(), inputs[1].Shape()), inputs[0], inputs[1], inputs[2])
	ok(t, err)
	run(t, g)

	want := parseFile(t, filepath.Join(dataDir, "output_0.pb")).tensor(t)
	if got := y.Value().Shape(); !slices.Equal(got, want.Shape()) {
		t.Fatalf("got shape %v, want %v", got, want.Shape())
	}
	near(t, "y", graphtest.Floats(y.Value()), graphtest.Floats(want), 1e-5)
}

func onnxLayer(t *testing.T, node message, x, w ints) conv.Layer {
	rank := len(x) - 2
	l := conv.Layer{X: x, W: w, Groups: 1, Transposed: node.text(nodeOpType) == "ConvTranspose"}
	var outputShape ints
	for _, data := range node[nodeAttribute] {
		attr := parse(t, data)
		switch list := attr.ints(attrInts); attr.text(attrName) {
		case "kernel_shape":
		case "group":
			l.Groups = attr.ints(attrInt)[0]
		case "strides":
			l.Stride = list
		case "dilations":
			l.Dilation = list
		case "pads":
			l.Pad, l.PadEnd = list[:rank], list[rank:]
		case "output_padding":
			l.OutputPad = list
		case "output_shape":
			outputShape = list
		case "auto_pad":
			names := map[string]conv.AutoPad{"SAME_UPPER": conv.SameUpper, "SAME_LOWER": conv.SameLower}
			l.AutoPad = names[attr.text(attrString)]
		default:
			t.Fatalf("unknown attribute %q", attr.text(attrName))
		}
	}
	if outputShape != nil { // in the vectors it only ever lengthens the output
		l.OutputPad = nil
		p, err := l.Problem(conv.Forward)
		ok(t, err)
		for axis, size := range p.Shape(conv.X, rank)[2:] {
			l.OutputPad = append(l.OutputPad, outputShape[axis]-size)
		}
	}
	return l
}
