// Package layer describes the work of the layers between convolutions. Each Kind has
// one implementation on each device, so there is nothing to find.
package layer

import (
	"fmt"

	"github.com/findconv/findconv/internal/conv"
)

// Kind is one computation. Its comment gives its inputs, then its outputs.
//
// A tensor is [N, C, In...]. A mask has a bit for each of its elements: element i
// is bit i%8 of byte i/8, and the bits that fill the last 64-bit word are 0. Stats
// is [2, C]: each channel's mean, then its biased variance. x̂ is
// (x − mean) / √(variance + Epsilon).
type Kind uint8

const (
	// Add: a, b → a + b. The output may be a's own buffer.
	Add Kind = iota
	// Rectify: x → y, mask. Where x < 0, the bit is set and y is x·Factor.
	Rectify
	// Signs: x → the mask of its sign bits.
	Signs
	// Draw: → a mask whose bits are set independently, with the probability Factor
	// to within 2⁻¹⁶, by the run's seed. All devices draw the same bits.
	Draw
	// Select: x, mask → x·Factor where the bit is set, x·Otherwise where it is not.
	// The output may be x's own buffer.
	Select

	// Sum: x → [C], each channel's sum times Factor.
	Sum
	// Spread: [C] → a tensor, each channel filled with its value times Factor.
	Spread

	// MaxPool: x → y, places. y is [N, C, Out...], and places holds, as a uint16 for
	// each element of y, the row-major place in its window of the maximum: the first
	// NaN, or else the first of the greatest. Padding is never chosen.
	MaxPool
	// MaxPoolGradient: dy, places → dx.
	MaxPoolGradient

	// Moments: x → stats, accurate even when the mean dwarfs the deviation.
	Moments
	// Normalize: x, stats, scale [C], bias [C] → x̂·scale + bias.
	Normalize
	// NormalizeSums: x, stats, dy → [2, C], each channel's sum of dy, then of dy·x̂.
	NormalizeSums
	// NormalizeGradient: x, stats, dy, scale [C], those sums → dx, which is
	// (dy − Factor·(Σdy + x̂·Σdy·x̂)) · scale / √(variance + Epsilon). Factor is one
	// over a channel's elements, or 0 if the stats did not come from x.
	NormalizeGradient

	// Kinds is their number.
	Kinds
)

func (k Kind) String() string {
	return [Kinds]string{
		"add", "rectify", "signs", "draw", "select", "sum", "spread", "max-pool", "max-pool-gradient",
		"moments", "normalize", "normalize-sums", "normalize-gradient",
	}[k]
}

// MaxWindow is the most elements that a pooling window may have.
const MaxWindow = 1 << 16

// Problem is a Kind with its sizes. It is comparable. Results are deterministic, and
// as accurate as a convolution's.
type Problem struct {
	Kind Kind
	Type conv.Type

	N, C int
	In   conv.Axes

	// For pooling. Along each axis, output o covers Window inputs from
	// o*Stride - Pad, of which at least one is inside the tensor.
	Window, Stride, Pad, Out conv.Axes

	Factor, Otherwise, Epsilon float64
}

// Len returns the elements of a tensor.
func (p Problem) Len() int { return p.N * p.C * p.In.Volume() }

// Planes returns a tensor as [examples, C, plane], with the longest planes that it can have.
func (p Problem) Planes() (examples, plane int) {
	if p.C == 1 {
		return 1, p.Len()
	}
	return p.N, p.In.Volume()
}

// Sizes returns the bytes of each input and output.
func (p Problem) Sizes() (inputs, outputs []int) {
	tensor, channels := p.Len()*p.Type.Size(), p.C*p.Type.Size()
	mask, pair := conv.CeilDiv(p.Len(), 64)*8, 2*channels
	pooled, places := p.N*p.C*p.Out.Volume()*p.Type.Size(), p.N*p.C*p.Out.Volume()*2
	sizes := [Kinds][2][]int{
		Add:               {{tensor, tensor}, {tensor}},
		Rectify:           {{tensor}, {tensor, mask}},
		Signs:             {{tensor}, {mask}},
		Draw:              {{}, {mask}},
		Select:            {{tensor, mask}, {tensor}},
		Sum:               {{tensor}, {channels}},
		Spread:            {{channels}, {tensor}},
		MaxPool:           {{tensor}, {pooled, places}},
		MaxPoolGradient:   {{pooled, places}, {tensor}},
		Moments:           {{tensor}, {pair}},
		Normalize:         {{tensor, pair, channels, channels}, {tensor}},
		NormalizeSums:     {{tensor, pair, tensor}, {pair}},
		NormalizeGradient: {{tensor, pair, tensor, channels, pair}, {tensor}},
	}[p.Kind]
	return sizes[0], sizes[1]
}

func (p Problem) String() string {
	text := fmt.Sprintf("%v %v n%d c%d in%v", p.Kind, p.Type, p.N, p.C, p.In)
	if p.Kind == MaxPool || p.Kind == MaxPoolGradient {
		return fmt.Sprintf("%s window%v stride%v pad%v out%v", text, p.Window, p.Stride, p.Pad, p.Out)
	}
	return fmt.Sprintf("%s factor%g otherwise%g epsilon%g", text, p.Factor, p.Otherwise, p.Epsilon)
}
