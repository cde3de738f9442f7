package bridge

import (
	"fmt"
	"hash"
	"slices"
	"unsafe"

	"github.com/chewxy/hm"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/nn"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Classes is an op that checks class indices on the host, and gives them as the floats that kernels read.
type Classes struct {
	Shape  tensor.Shape
	Result conv.Type
	Count  int
	Ignore int // the index that becomes nn.Ignored
}

var (
	_ gorgonia.SDOp = (*Classes)(nil)
	_ gorgonia.ADOp = (*Classes)(nil)
)

var classConverters = map[tensor.Dtype]func(*Classes, *tensor.Dense, driver.Buffer) error{
	tensor.Int: convertClasses[int], tensor.Int8: convertClasses[int8], tensor.Int16: convertClasses[int16],
	tensor.Int32: convertClasses[int32], tensor.Int64: convertClasses[int64],
	tensor.Uint: convertClasses[uint], tensor.Uint8: convertClasses[uint8], tensor.Uint16: convertClasses[uint16],
	tensor.Uint32: convertClasses[uint32], tensor.Uint64: convertClasses[uint64],
	tensor.Float32: convertClasses[float32], tensor.Float64: convertClasses[float64],
}

// HoldsClasses reports whether class indices may have a type.
func HoldsClasses(dtype tensor.Dtype) bool { return classConverters[dtype] != nil }

// Convert writes a value's indices to memory on the host, in row-major order.
func (c *Classes) Convert(value gorgonia.Value, to driver.Buffer) (err error) {
	defer Explain("op.CrossEntropy", &err)
	if lazy, ok := value.(*Lazy); ok {
		if value, err = lazy.Download(); err != nil {
			return err
		}
	}
	if scalar, ok := value.(gorgonia.Scalar); ok { // Gorgonia's ops may give one for a single element
		value = tensor.New(tensor.FromScalar(scalar.Data()))
	}
	dense, _ := value.(*tensor.Dense)
	if dense == nil || !dense.IsNativelyAccessible() || !HoldsClasses(dense.Dtype()) {
		return errors.Errorf("the classes are a %T: want a *tensor.Dense of integers or floats", value)
	}
	return classConverters[dense.Dtype()](c, dense, to)
}

type number interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func convertClasses[T number](c *Classes, dense *tensor.Dense, to driver.Buffer) error {
	v, err := newView(elementsOf[T](dense), dense.Shape(), dense.Strides(), c.Shape, false)
	if err != nil {
		return errors.WithMessage(err, "the classes")
	}
	indices := v.data[:v.size():v.size()]
	if !v.isRowMajor() {
		indices = slices.Clone(indices)
		v.copyTo(indices)
	}
	for i, index := range indices {
		class := float64(index)
		switch {
		case class == float64(c.Ignore):
			class = nn.Ignored
		case !(class >= 0 && class < float64(c.Count)) || class != float64(int(class)):
			return errors.Errorf("element %d of the classes is %v: want a whole number from 0 to %d, or the ignored %d",
				i, index, c.Count-1, c.Ignore)
		}
		to.Set(c.Result, i, class)
	}
	return nil
}

func elementsOf[T number](dense *tensor.Dense) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(dense.Raw))), len(dense.Raw)/int(unsafe.Sizeof(T(0))))
}

func (c *Classes) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	if len(values) != c.Arity() {
		return nil, errors.Errorf("got %d values: want %d", len(values), c.Arity())
	}
	result := tensor.New(tensor.Of(Dtype(c.Result)), tensor.WithShape(c.Shape...))
	return result, c.Convert(values[0], driver.HostBuffer(result.Raw))
}

func (c *Classes) Type() hm.Type {
	return hm.NewFnType(hm.TypeVariable('a'), gorgonia.TensorType{Dims: len(c.Shape), Of: Dtype(c.Result)})
}

func (c *Classes) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) { return c.Shape.Clone(), nil }

func (c *Classes) Arity() int           { return 1 }
func (c *Classes) ReturnsPtr() bool     { return false }
func (c *Classes) CallsExtern() bool    { return false }
func (c *Classes) OverwritesInput() int { return -1 }
func (c *Classes) String() string       { return "CrossEntropy classes" }
func (c *Classes) WriteHash(h hash.Hash) {
	fmt.Fprintln(h, "findconv classes", c.Result, c.Count, c.Ignore)
}

func (c *Classes) Hashcode() uint32 { return hashOf(c) }

// Indices have no gradient. Gorgonia wants to be told so, or it refuses to differentiate the rest of the graph.

func (c *Classes) DiffWRT(int) []bool { return []bool{false} }

func (c *Classes) SymDiff(gorgonia.Nodes, *gorgonia.Node, *gorgonia.Node) (gorgonia.Nodes, error) {
	return gorgonia.Nodes{nil}, nil
}

func (c *Classes) DoDiff(gorgonia.ExecutionContext, gorgonia.Nodes, *gorgonia.Node) error { return nil }
