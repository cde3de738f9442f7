package importer

import (
	"math"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/ir"
)

func init() { register(map[string]operator{"Resize": resize, "Upsample": resize}) }

// axisScale is how a Resize maps one axis.
type axisScale struct {
	in, out  int
	scale    float64
	from, to float64 // the part of the input that is cropped, as fractions
}

func resize(n *node) *ir.Value {
	x := n.in(0)
	shape := x.Shape
	axes, scales := n.scales(shape)
	var outside []*ir.Value // for each axis that a crop leaves, 1 where it does
	for i, axis := range axes {
		s := scales[i]
		if s.out == s.in && s.scale == 1 && s.from == 0 && s.to == 1 {
			continue
		}
		n.spend(s.out)
		rows, leaves := make([][]ir.Tap, s.out), make([]float64, s.out)
		for o := range rows {
			at := n.source(s, o)
			require(math.Abs(at) <= conv.MaxElements, "an output comes from the position %v", at)
			rows[o] = n.neighbours(s, at)
			if n.mapping() == "tf_crop_and_resize" && (at < 0 || at > float64(s.in-1)) {
				leaves[o] = 1
			}
		}
		x = n.resample(x, axis, rows)
		if slices.Contains(leaves, 1) {
			along := alongOne(s.out, axis, len(shape))
			outside = append(outside, n.table(x.Type, along, func(i int) float64 { return leaves[i] }))
		}
	}
	for _, leaves := range outside {
		x = leaves.Select(x.Filled(n.real("extrapolation_value", 0)), x)
	}
	if !n.dtype.IsFloat() && n.text("mode", "nearest") != "nearest" {
		require(false, "only nearest resizing of %v is supported", n.dtype)
	}
	return x
}

// scales reads the arguments, which have moved from opset to opset.
func (n *node) scales(shape []int) (axes []int, scales []axisScale) {
	var factors, region []float64
	var sizes []int
	switch {
	case n.opset < 9:
		factors = n.attribute("scales").Floats
	case n.opset < 11 || n.Op == "Upsample":
		factors = n.numbers(1)
	default:
		factors, sizes = n.numbers(2), n.integers(3)
	}
	axes = span(0, len(shape))
	if given := n.attribute("axes").Ints; len(given) > 0 {
		axes = axesOf(given, len(shape))
	}
	require(len(sizes) == len(axes) || len(sizes) == 0 && len(factors) == len(axes),
		"the scales %v or sizes %v do not fit the input %v", factors, sizes, shape)
	if n.mapping() == "tf_crop_and_resize" {
		region = n.numbers(1)
		require(len(region) == 2*len(axes), "the region %v does not fit %d axes", region, len(axes))
	}

	for i, axis := range axes {
		s := axisScale{in: shape[axis], to: 1}
		if region != nil {
			s.from, s.to = region[i], region[len(axes)+i]
		}
		if len(sizes) > 0 {
			s.out, s.scale = sizes[i], float64(sizes[i])/float64(s.in)
		} else {
			// The product is rounded to float32, as ONNX Runtime's is: 10 × 0.7 must give 7.
			s.scale = factors[i]
			s.out = int(min(float64(float32(float64(s.in)*s.scale*(s.to-s.from))), conv.MaxElements))
		}
		scales = append(scales, s)
	}
	if policy := n.text("keep_aspect_ratio_policy", "stretch"); policy != "stretch" && len(sizes) > 0 {
		keepAspectRatio(scales, policy)
	}
	for _, s := range scales {
		require(s.out > 0 && s.scale > 0 && s.out <= conv.MaxElements,
			"the scales %v or sizes %v give an empty or huge output for %v", factors, sizes, shape)
	}
	return axes, scales
}

func keepAspectRatio(scales []axisScale, policy string) {
	require(policy == "not_larger" || policy == "not_smaller", "the policy %q is unknown", policy)
	common := scales[0].scale
	for _, s := range scales {
		if policy == "not_larger" {
			common = min(common, s.scale)
		} else {
			common = max(common, s.scale)
		}
	}
	for i, s := range scales {
		scales[i].scale, scales[i].out = common, int(min(math.Floor(common*float64(s.in)+0.5), conv.MaxElements))
	}
}

func (n *node) mapping() string {
	if n.opset < 11 || n.Op == "Upsample" {
		return "asymmetric"
	}
	return n.text("coordinate_transformation_mode", "half_pixel")
}

// source returns where in the input an output comes from.
func (n *node) source(s axisScale, output int) float64 {
	o, in, out := float64(output), float64(s.in), float64(s.out)
	// In float32, as the file has it, a position that should be whole is whole.
	unscale := func(position float64) float64 {
		if n.text("mode", "nearest") == "nearest" {
			return float64(float32(position) / float32(s.scale))
		}
		return position / s.scale
	}
	switch mapping := n.mapping(); mapping {
	case "asymmetric":
		return unscale(o)
	case "half_pixel":
		return unscale(o+0.5) - 0.5
	case "half_pixel_symmetric":
		return in/2*(1-out/(s.scale*in)) + unscale(o+0.5) - 0.5
	case "tf_half_pixel_for_nn":
		return unscale(o + 0.5)
	case "pytorch_half_pixel":
		if s.out == 1 {
			return 0
		}
		return unscale(o+0.5) - 0.5
	case "align_corners":
		if n.alignsWholeLengths() || s.out == 1 || float32(in*s.scale) == float32(out) {
			return o * (in - 1) / max(out-1, 1)
		}
		return o * (in - 1) / (in*s.scale - 1)
	default:
		require(mapping == "tf_crop_and_resize", "the coordinate transformation %q is unknown", mapping)
	}
	if s.out == 1 {
		return (s.from + s.to) / 2 * (in - 1)
	}
	return (s.from + o*(s.to-s.from)/(out-1)) * (in - 1)
}

// alignsWholeLengths reports whether the model was trained with the last output aligned to the last input. Where
// a scale gives a fractional length, ONNX aligns the end of that length, but these frameworks export no correction.
func (n *node) alignsWholeLengths() bool {
	producer := strings.ToLower(n.producer)
	return strings.Contains(producer, "torch") || strings.Contains(producer, "paddle")
}

// neighbours returns the inputs that make up the value at a position.
func (n *node) neighbours(s axisScale, at float64) []ir.Tap {
	inside := func(i int) int { return max(min(i, s.in-1), 0) }
	mode := n.text("mode", "nearest")
	if mode == "nearest" {
		return []ir.Tap{{Index: inside(int(n.nearest(s, at))), Weight: 1}}
	}
	radius, filter := 1.0, func(distance float64) float64 { return 1 - distance }
	if mode == "cubic" {
		radius, filter = 2, cubic(n.real("cubic_coeff_a", -0.75))
	} else {
		require(mode == "linear" || mode == "bilinear", "the mode %q is unknown", mode)
	}
	shrink := 1.0
	if n.flag("antialias", false) {
		shrink = min(s.scale, 1)
	}
	radius /= shrink
	n.spend(int(min(2*radius, conv.MaxElements)))

	var taps []ir.Tap
	var total float64
	for i := int(math.Floor(at-radius)) + 1; float64(i) < at+radius; i++ {
		weight := filter(math.Abs(float64(i)-at) * shrink)
		if weight == 0 || i != inside(i) && n.flag("exclude_outside", false) {
			continue
		}
		total += weight
		if last := len(taps) - 1; last >= 0 && taps[last].Index == inside(i) {
			taps[last].Weight += weight
		} else {
			taps = append(taps, ir.Tap{Index: inside(i), Weight: weight})
		}
	}
	for i := range taps {
		taps[i].Weight /= total
	}
	return taps
}

func (n *node) nearest(s axisScale, at float64) float64 {
	rule := n.text("nearest_mode", "round_prefer_floor")
	switch old := n.opset < 11 || n.Op == "Upsample"; {
	case old && s.scale < 1, rule == "ceil":
		return math.Ceil(at)
	case old, rule == "floor":
		return math.Floor(at)
	case rule == "round_prefer_ceil":
		return math.Floor(at + 0.5)
	}
	require(rule == "round_prefer_floor", "the rounding %q is unknown", rule)
	return math.Ceil(at - 0.5)
}

// cubic returns Keys's convolution kernel.
func cubic(a float64) func(distance float64) float64 {
	return func(d float64) float64 {
		if d <= 1 {
			return ((a+2)*d-(a+3))*d*d + 1
		}
		return ((d-5)*d+8)*d*a - 4*a
	}
}
