// Package window describes max pooling and its gradient, which read windows of a tensor and so
// are no expressions. Each has one implementation on each device, so there is nothing to find.
package window

import (
	"fmt"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

// Kind is one computation. Its comment gives its inputs, then its outputs.
type Kind uint8

const (
	// MaxPool: x → y, places. x is [N, C, In...] and y is [N, C, Out...]. places holds, as a
	// uint16 for each element of y, the row-major place in its window of the maximum: the first
	// NaN, or else the first of the greatest. Padding is never chosen.
	MaxPool Kind = iota
	// MaxPoolGradient: dy, places → dx.
	MaxPoolGradient

	// Kinds is their number.
	Kinds
)

func (k Kind) String() string { return [Kinds]string{"max-pool", "max-pool-gradient"}[k] }

// MaxWindow is the most elements that a window may have.
const MaxWindow = 1 << 16

// Problem is a Kind with its sizes. It is comparable, and its results are deterministic.
type Problem struct {
	Kind Kind
	Type conv.Type

	N, C int
	// Along each axis, output o covers Window inputs from o*Stride - Pad, of which
	// at least one is inside the tensor.
	In, Window, Stride, Pad, Out conv.Axes
}

// Len returns the elements of x.
func (p Problem) Len() int { return p.N * p.C * p.In.Volume() }

// PooledLen returns the elements of y.
func (p Problem) PooledLen() int { return p.N * p.C * p.Out.Volume() }

// Sizes returns the bytes of each input and output.
func (p Problem) Sizes() (inputs, outputs []int) {
	whole, pooled := []int{p.Len() * p.Type.Size()}, []int{p.PooledLen() * p.Type.Size(), p.PooledLen() * 2}
	if p.Kind == MaxPool {
		return whole, pooled
	}
	return pooled, whole
}

func (p Problem) String() string {
	return fmt.Sprintf("%v %v n%d c%d in%v window%v stride%v pad%v out%v",
		p.Kind, p.Type, p.N, p.C, p.In, p.Window, p.Stride, p.Pad, p.Out)
}

// Check returns an error unless the devices' kernels take the problem.
func (p Problem) Check() error {
	if min(p.N, p.C, p.In[0], p.In[1], p.In[2]) < 1 {
		return errors.Errorf("%v: the tensor is empty", p)
	}
	taps := 1
	for axis, size := range p.Window {
		if min(size, p.Stride[axis], p.Out[axis]) < 1 || p.Pad[axis] < 0 {
			return errors.Errorf("%v: a window, stride or output is below 1, or a pad below 0", p)
		}
		if size > MaxWindow/taps {
			return errors.Errorf("%v: the window has more than %d elements", p, MaxWindow)
		}
		if p.Pad[axis] >= size || p.Out[axis]-1 > (p.In[axis]+p.Pad[axis]-1)/p.Stride[axis] {
			return errors.Errorf("%v: a window lies wholly in the padding", p)
		}
		taps *= size
	}
	return nil
}
