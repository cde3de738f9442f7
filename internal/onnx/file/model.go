// Package file reads ONNX files, which it does not trust.
//
// It decodes the protocol buffers by field number, and registers no names with package
// protobuf, so a program may also import another ONNX package.
package file

import (
	"bytes"
	"io/fs"
	"slices"

	"github.com/pkg/errors"
)

// Model is the parts of a ModelProto that say what to compute.
type Model struct {
	Producer string
	Opset    int // of the default domain
	Graph    *Graph
	// Bytes is the memory that the model takes, weights included.
	Bytes int
}

// Graph is a GraphProto.
type Graph struct {
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []Info
}

// Info is a graph's input or output.
type Info struct {
	Name string
	Type Type // 0 if it is not a tensor
	// Shape has −1 for a free axis, and is nil if even the number of axes is free.
	Shape []int
}

// Node is a NodeProto. An optional input or output that is left out has the empty name.
type Node struct {
	Name, Op, Domain string
	Inputs, Outputs  []string
	Attributes       map[string]*Attribute
}

// Attribute is an AttributeProto. A single number is a list of one.
type Attribute struct {
	Ints   []int
	Floats []float64
	Text   string
	Tensor *Tensor
	Graph  *Graph
}

// ErrTooLarge means that a model, or a run of it, needs more memory than it may take.
var ErrTooLarge = errors.New("over the memory limit")

// Decode reads the bytes of a model's file. External data is looked for in folder alone.
func Decode(data []byte, folder fs.FS, limit int) (m *Model, err error) {
	d := &decoder{folder: folder, limit: limit}
	defer d.catch(&err)
	switch {
	case len(data) == 0:
		return nil, errors.New("the file is empty")
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return nil, errors.New(`the file is a Git LFS pointer, not a model: run "git lfs pull"`)
	case data[0] == '<':
		return nil, errors.New("the file is a web page, not a model: download the raw file")
	}
	m = d.model(data)
	m.Bytes = d.used
	return m, nil
}

func (d *decoder) model(data []byte) *Model {
	m, namesOpsets := new(Model), false
	for f := range d.fields(data) {
		switch f.number {
		case 2:
			m.Producer = d.text(f)
		case 7:
			m.Graph = d.graph(f.bytes)
		case 8:
			namesOpsets = true
			if domain, version := d.opset(f.bytes); domain == "" || domain == "ai.onnx" {
				m.Opset = version
			}
		}
	}
	d.require(m.Graph != nil, "the file has no graph: it is cut short, or not an ONNX model")
	isStandard := func(n *Node) bool { return n.Domain == "" || n.Domain == "ai.onnx" }
	d.require(m.Opset > 0 || namesOpsets && !slices.ContainsFunc(m.Graph.Nodes, isStandard),
		"the file names no version of ONNX's operators: it is cut short, or not an ONNX model")
	return m
}

func (d *decoder) opset(data []byte) (domain string, version int) {
	for f := range d.fields(data) {
		switch f.number {
		case 1:
			domain = d.text(f)
		case 2:
			version = int(f.scalar)
		}
	}
	return domain, version
}

// maxDepth bounds graphs within graphs, and maxNodes the nodes of them all. Both bound the depth of recursion.
const maxDepth, maxNodes = 16, 100_000

func (d *decoder) graph(data []byte) *Graph {
	d.depth++
	defer func() { d.depth-- }()
	d.require(d.depth <= maxDepth, "graphs are nested more than %d deep", maxDepth)
	g := new(Graph)
	for f := range d.fields(data) {
		switch f.number {
		case 1:
			g.Nodes = append(g.Nodes, d.node(f.bytes))
		case 5:
			g.Initializers = append(g.Initializers, d.tensor(f.bytes))
		case 11:
			g.Inputs = append(g.Inputs, d.info(f.bytes))
		case 12:
			g.Outputs = append(g.Outputs, d.info(f.bytes))
		case 15:
			d.require(false, "sparse weights are not supported")
		}
	}
	return g
}

func (d *decoder) node(data []byte) *Node {
	d.charge(recordBytes)
	d.nodes++
	d.require(d.nodes <= maxNodes, "the model has more than %d nodes", maxNodes)
	n := &Node{Attributes: map[string]*Attribute{}}
	for f := range d.fields(data) {
		switch f.number {
		case 1:
			n.Inputs = append(n.Inputs, d.text(f))
		case 2:
			n.Outputs = append(n.Outputs, d.text(f))
		case 3:
			n.Name = d.text(f)
		case 4:
			n.Op = d.text(f)
		case 5:
			name, attribute := d.attribute(f.bytes)
			n.Attributes[name] = attribute
		case 7:
			n.Domain = d.text(f)
		}
	}
	d.require(n.Op != "", "node %q has no operator", n.Name)
	return n
}

func (d *decoder) attribute(data []byte) (name string, a *Attribute) {
	d.charge(recordBytes)
	a = new(Attribute)
	for f := range d.fields(data) {
		switch f.number {
		case 1:
			name = d.text(f)
		case 2, 7:
			a.Floats = d.appendFloats(a.Floats, f, Float32)
		case 3, 8:
			a.Ints = d.appendInts(a.Ints, f)
		case 4:
			a.Text = d.text(f)
		case 5:
			a.Tensor = d.tensor(f.bytes)
		case 6:
			a.Graph = d.graph(f.bytes)
		}
	}
	return name, a
}

func (d *decoder) info(data []byte) (info Info) {
	d.charge(recordBytes)
	for f := range d.fields(data) {
		if f.number == 1 {
			info.Name = d.text(f)
		}
	}
	tensorType, _ := d.message(data, 2, 1)
	for f := range d.fields(tensorType) {
		if f.number == 1 {
			info.Type = Type(f.scalar)
		}
	}
	if shape, known := d.message(tensorType, 2); known {
		info.Shape = []int{}
		for axis := range d.fields(shape) {
			d.require(len(info.Shape) < maxRank, "%q has more than %d axes", info.Name, maxRank)
			info.Shape = append(info.Shape, d.axis(axis.bytes))
		}
	}
	return info
}

func (d *decoder) axis(data []byte) int {
	for f := range d.fields(data) {
		if f.number == 1 {
			return max(int(f.scalar), -1) // Paddle writes −1 for a free axis
		}
	}
	return -1
}
