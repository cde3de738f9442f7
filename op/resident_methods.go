package op

import (
	"fmt"
	"io"

	"gorgonia.org/tensor"
)

// Each method of a resident that can reach its elements downloads first. So do those
// that package tensor calls before it reads a tensor's memory by unexported means.

// Clone returns a plain tensor.
func (r *resident) Clone() any {
	clone := r.host().Clone().(*tensor.Dense)
	tensor.WithEngine(tensor.StdEng{})(clone)
	return clone
}

func (r *resident) Engine() tensor.Engine                 { return r.host().Engine() }
func (r *resident) At(coordinates ...int) (any, error)    { return r.host().At(coordinates...) }
func (r *resident) SetAt(v any, coordinates ...int) error { return r.host().SetAt(v, coordinates...) }
func (r *resident) Data() any                             { return r.host().Data() }
func (r *resident) ScalarValue() any                      { return r.host().ScalarValue() }
func (r *resident) Eq(other any) bool                     { return r.host().Eq(other) }
func (r *resident) Slice(slices ...tensor.Slice) (tensor.View, error) {
	return r.host().Slice(slices...)
}
func (r *resident) Apply(fn any, opts ...tensor.FuncOpt) (tensor.Tensor, error) {
	return r.host().Apply(fn, opts...)
}
func (r *resident) Iterator() tensor.Iterator              { return r.host().Iterator() }
func (r *resident) RequiresIterator() bool                 { return r.host().RequiresIterator() }
func (r *resident) IsNativelyAccessible() bool             { return r.host().IsNativelyAccessible() }
func (r *resident) Uintptr() uintptr                       { return r.host().Uintptr() }
func (r *resident) Info() *tensor.AP                       { return r.host().Info() }
func (r *resident) Reshape(shape ...int) error             { return r.host().Reshape(shape...) }
func (r *resident) T(axes ...int) error                    { return r.host().T(axes...) }
func (r *resident) Transpose() error                       { return r.host().Transpose() }
func (r *resident) Zero()                                  { r.host().Zero() }
func (r *resident) Memset(v any) error                     { return r.host().Memset(v) }
func (r *resident) Format(s fmt.State, verb rune)          { r.host().Format(s, verb) }
func (r *resident) String() string                         { return r.host().String() }
func (r *resident) WriteNpy(w io.Writer) error             { return r.host().WriteNpy(w) }
func (r *resident) ReadNpy(from io.Reader) error           { return r.host().ReadNpy(from) }
func (r *resident) GobEncode() ([]byte, error)             { return r.host().GobEncode() }
func (r *resident) GobDecode(data []byte) error            { return r.host().GobDecode(data) }
func (r *resident) Float32s() []float32                    { return r.host().Float32s() }
func (r *resident) Float64s() []float64                    { return r.host().Float64s() }
func (r *resident) GetF32(i int) float32                   { return r.host().GetF32(i) }
func (r *resident) GetF64(i int) float64                   { return r.host().GetF64(i) }
func (r *resident) Set(i int, v any)                       { r.host().Set(i, v) }
func (r *resident) Inner(other tensor.Tensor) (any, error) { return r.host().Inner(other) }
func (r *resident) MatMul(other tensor.Tensor, opts ...tensor.FuncOpt) (*tensor.Dense, error) {
	return r.host().MatMul(other, opts...)
}
func (r *resident) MatVecMul(other tensor.Tensor, opts ...tensor.FuncOpt) (*tensor.Dense, error) {
	return r.host().MatVecMul(other, opts...)
}
func (r *resident) TensorMul(other tensor.Tensor, axes, otherAxes []int) (*tensor.Dense, error) {
	return r.host().TensorMul(other, axes, otherAxes)
}
