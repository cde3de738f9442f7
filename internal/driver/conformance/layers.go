package conformance

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
)

// drawSeed needs all of its 64 bits.
const drawSeed = 0xFEDCBA9876543210

// RunLayers checks a device's layers. Each element counts as one FLOP. With Once, a
// problem gets one kind of data, the kinds taking turns.
func RunLayers(device driver.Device, o Options) Report {
	var report Report
	var turns [layer.Kinds]int
	for _, p := range LayerProblems(o) {
		if o.skips(float64(p.Len())) {
			continue
		}
		data := fillings(p.Kind)
		if o.Once {
			data = data[turns[p.Kind]%len(data):][:1]
			turns[p.Kind]++
		}
		for i, first := range data {
			report.add(errors.Wrapf(checkLayer(device, p, first, i == 0), "%v, on %s data", p, first.name))
		}
	}
	return report
}

// checkLayer compares a run with the reference. If asked, it runs again for the same
// bits, and in place where the kind allows it.
func checkLayer(device driver.Device, p layer.Problem, first filling, again bool) error {
	inputs := layerInputs(p, first)
	got, err := executeLayer(device, p, inputs, false)
	if err != nil {
		return err
	}
	_, formats := layerFormats(p)
	for i, want := range layer.Reference(p, inputs, drawSeed) {
		if err := formats[i].check(p, got[i], want); err != nil {
			return errors.Wrapf(err, "output %d", i)
		}
	}
	if !again {
		return nil
	}
	inPlace := p.Kind == layer.Add || p.Kind == layer.Select
	second, err := executeLayer(device, p, inputs, inPlace)
	if err == nil && !slices.EqualFunc(got, second, bytes.Equal) {
		return errors.Errorf("a second run (in place: %t) differs", inPlace)
	}
	return err
}

// LayerOutputs returns the bytes that a device makes of a problem's seeded inputs.
func LayerOutputs(device driver.Device, p layer.Problem) ([][]byte, error) {
	return executeLayer(device, p, layerInputs(p, plain), false)
}

func executeLayer(device driver.Device, p layer.Problem, inputs [][]float64, inPlace bool) ([][]byte, error) {
	plan, err := device.Layers().Prepare(p)
	if err != nil {
		return nil, err
	}
	r, err := newHarness(device)
	if err != nil {
		return nil, err
	}
	defer r.close()

	inputFormats, outputFormats := layerFormats(p)
	args := driver.LayerArgs{Workspace: r.workspace(device.Layers().Workspace(p)).Buffer, Seed: drawSeed}
	var operands, results []*guarded
	for i, values := range inputs {
		operands = append(operands, r.operand("an input", inputFormats[i].encode(p.Type, values), inputFormats[i].alignment(p.Type)))
		args.Inputs = append(args.Inputs, operands[i].Buffer)
	}
	_, sizes := p.Sizes()
	for i, size := range sizes {
		if inPlace {
			operands[0].writable = true
			results = operands[:1]
		} else {
			results = append(results, r.result(poisoned(size), outputFormats[i].alignment(p.Type)))
		}
		args.Outputs = append(args.Outputs, results[i].Buffer)
	}

	outputs := make([][]byte, len(sizes))
	enqueue := func() error { return plan.Run(r.stream, args) }
	for i, size := range sizes {
		outputs[i] = make([]byte, size)
		if err := r.run(enqueue, results[i], outputs[i]); err != nil {
			return nil, err
		}
		enqueue = func() error { return nil }
	}
	return outputs, nil
}

// format is what a buffer holds.
type format uint8

const (
	numbers format = iota
	exactNumbers
	twoRows
	mask
	places
)

func layerFormats(p layer.Problem) (inputs [5]format, outputs [2]format) {
	switch p.Kind {
	case layer.Add:
		outputs[0] = exactNumbers
	case layer.Rectify:
		outputs = [2]format{exactNumbers, mask}
	case layer.Signs, layer.Draw:
		outputs[0] = mask
	case layer.Select:
		inputs[1], outputs[0] = mask, exactNumbers
	case layer.MaxPool:
		outputs = [2]format{exactNumbers, places}
	case layer.MaxPoolGradient:
		inputs[1] = places
	case layer.Moments, layer.NormalizeSums:
		outputs[0] = twoRows
	}
	return inputs, outputs
}

// alignment returns the type whose alignment the buffer has on a host.
func (f format) alignment(t conv.Type) conv.Type {
	if f == mask || f == places {
		return conv.Float64
	}
	return t
}

func (f format) encode(t conv.Type, values []float64) (data []byte) {
	if f == mask {
		data = make([]byte, conv.CeilDiv(len(values), 64)*8)
	}
	for i, v := range values {
		switch {
		case f == mask:
			data[i/8] |= byte(v) << (i % 8)
		case f == places:
			data = binary.LittleEndian.AppendUint16(data, uint16(v))
		case t == conv.Float32:
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(v)))
		default:
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(v))
		}
	}
	return data
}

func decode(t conv.Type, data []byte) (values []float64) {
	for element := range slices.Chunk(data, t.Size()) {
		if t == conv.Float32 {
			values = append(values, float64(math.Float32frombits(binary.LittleEndian.Uint32(element))))
		} else {
			values = append(values, math.Float64frombits(binary.LittleEndian.Uint64(element)))
		}
	}
	return values
}

func (f format) check(p layer.Problem, data []byte, want []float64) error {
	tolerance := conv.Tolerance(p.Type, conv.Exact)
	switch f {
	case numbers:
		return compareFinite(decode(p.Type, data), want, tolerance)
	case exactNumbers:
		return compareExactly(decode(p.Type, data), decode(p.Type, f.encode(p.Type, want)))
	case twoRows:
		got := decode(p.Type, data)
		return cmp.Or(compareFinite(got[:p.C], want[:p.C], tolerance), compareFinite(got[p.C:], want[p.C:], tolerance))
	}
	for i, b := range f.encode(p.Type, want) {
		if data[i] != b {
			return errors.Errorf("byte %d of %d is %#02x, want %#02x", i, len(data), data[i], b)
		}
	}
	return nil
}

// identical tells -0 from 0, and takes all NaNs as one.
func identical(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

func compareExactly(got, want []float64) error {
	for i := range want {
		if !identical(got[i], want[i]) {
			return errors.Errorf("element %d of %d is %v, want %v", i, len(got), got[i], want[i])
		}
	}
	return nil
}

// compareFinite is compare for the finite values. The others must be identical.
func compareFinite(got, want []float64, tolerance float64) error {
	for i, w := range want {
		if (math.IsNaN(w) || math.IsInf(w, 0)) && identical(got[i], w) {
			got[i], want[i] = 0, 0
		}
	}
	return compare(got, want, tolerance)
}
