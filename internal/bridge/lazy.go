package bridge

import (
	"fmt"
	"io"
	"math"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/driver"
	"gorgonia.org/tensor"
)

// Lazy is a tensor whose elements may be on a GPU. It downloads them when anything but our own code looks.
//
// It cannot be a *tensor.Dense with an engine of ours, since machines reset those engines.
// It embeds an interface, not a *tensor.Dense, so that it has no method that reads
// the host's memory unless this file has made that download.
type Lazy struct {
	tensor.DenseTensor // a *tensor.Dense over the memory that the source downloads to

	source Source
}

// Source is where a Lazy's elements are. It prints as what a warning should call them.
type Source interface {
	// Download brings the elements to the host, unless they are there.
	Download() error
	fmt.Stringer
}

// NewLazy returns a tensor that has a source fill a dense one whenever it is read.
func NewLazy(dense *tensor.Dense, source Source) *Lazy { return &Lazy{dense, source} }

// SourceOf returns the source of a Lazy, and nil for any other value.
func SourceOf(value any) Source {
	if lazy, _ := value.(*Lazy); lazy != nil {
		return lazy.source
	}
	return nil
}

// Download returns the plain tensor, up to date.
func (l *Lazy) Download() (*tensor.Dense, error) {
	return l.DenseTensor.(*tensor.Dense), l.source.Download()
}

// host is Download for a tensor's methods, which cannot fail.
func (l *Lazy) host() *tensor.Dense {
	dense, err := l.Download()
	if err != nil {
		MarkLost(dense, l.source.String(), err)
	}
	return dense
}

// MarkLost fills a tensor with NaN, and warns of it, so that its stale elements are not taken for the current ones.
func MarkLost(dense *tensor.Dense, name string, cause error) {
	config.Log().Warn("findconv: the value of "+name+" is now NaN", "error", cause.Error())
	for i := range dense.Size() {
		driver.HostBuffer(dense.Raw).Set(elementTypes[dense.Dtype()], i, math.NaN())
	}
}

// Each method of a Lazy that can reach its elements downloads first. So do those
// that package tensor calls before it reads a tensor's memory by unexported means.

// Clone returns a plain tensor.
func (l *Lazy) Clone() any {
	clone := l.host().Clone().(*tensor.Dense)
	tensor.WithEngine(tensor.StdEng{})(clone)
	return clone
}

func (l *Lazy) Engine() tensor.Engine                 { return l.host().Engine() }
func (l *Lazy) At(coordinates ...int) (any, error)    { return l.host().At(coordinates...) }
func (l *Lazy) SetAt(v any, coordinates ...int) error { return l.host().SetAt(v, coordinates...) }
func (l *Lazy) Data() any                             { return l.host().Data() }
func (l *Lazy) ScalarValue() any                      { return l.host().ScalarValue() }
func (l *Lazy) Eq(other any) bool                     { return l.host().Eq(other) }
func (l *Lazy) Slice(slices ...tensor.Slice) (tensor.View, error) {
	return l.host().Slice(slices...)
}
func (l *Lazy) Apply(fn any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return l.host().Apply(fn, opts...)
}
func (l *Lazy) Iterator() tensor.Iterator              { return l.host().Iterator() }
func (l *Lazy) RequiresIterator() bool                 { return l.host().RequiresIterator() }
func (l *Lazy) IsNativelyAccessible() bool             { return l.host().IsNativelyAccessible() }
func (l *Lazy) Uintptr() uintptr                       { return l.host().Uintptr() }
func (l *Lazy) Info() *tensor.AP                       { return l.host().Info() }
func (l *Lazy) Reshape(shape ...int) error             { return l.host().Reshape(shape...) }
func (l *Lazy) T(axes ...int) error                    { return l.host().T(axes...) }
func (l *Lazy) Transpose() error                       { return l.host().Transpose() }
func (l *Lazy) Zero()                                  { l.host().Zero() }
func (l *Lazy) Memset(v any) error                     { return l.host().Memset(v) }
func (l *Lazy) Format(s fmt.State, verb rune)          { l.host().Format(s, verb) }
func (l *Lazy) String() string                         { return l.host().String() }
func (l *Lazy) WriteNpy(w io.Writer) error             { return l.host().WriteNpy(w) }
func (l *Lazy) ReadNpy(from io.Reader) error           { return l.host().ReadNpy(from) }
func (l *Lazy) GobEncode() ([]byte, error)             { return l.host().GobEncode() }
func (l *Lazy) GobDecode(data []byte) error            { return l.host().GobDecode(data) }
func (l *Lazy) Float32s() []float32                    { return l.host().Float32s() }
func (l *Lazy) Float64s() []float64                    { return l.host().Float64s() }
func (l *Lazy) GetF32(i int) float32                   { return l.host().GetF32(i) }
func (l *Lazy) GetF64(i int) float64                   { return l.host().GetF64(i) }
func (l *Lazy) Set(i int, v any)                       { l.host().Set(i, v) }
func (l *Lazy) Inner(other tensor.Tensor) (any, error) { return l.host().Inner(other) }
func (l *Lazy) MatMul(other tensor.Tensor, opts ...tensor.FuncOpt) (*tensor.Dense, error) {
	return l.host().MatMul(other, opts...)
}
func (l *Lazy) MatVecMul(other tensor.Tensor, opts ...tensor.FuncOpt) (*tensor.Dense, error) {
	return l.host().MatVecMul(other, opts...)
}
func (l *Lazy) TensorMul(other tensor.Tensor, axes, otherAxes []int) (*tensor.Dense, error) {
	return l.host().TensorMul(other, axes, otherAxes)
}
