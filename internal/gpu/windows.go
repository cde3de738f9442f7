package gpu

import (
	"encoding/binary"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	kernels "github.com/findconv/findconv/internal/gpu/window"
	"github.com/findconv/findconv/internal/window"
	"github.com/pkg/errors"
)

// Windows implements driver.Device. No search ever verifies a pooling kernel, so each is
// checked against the reference before a process first uses it.
func (d *Device) Windows() driver.Windows { return checkedWindows{kernels.New(d), d} }

type checkedWindows struct {
	driver.Windows
	device *Device
}

type windowKernel struct {
	kind    window.Kind
	element conv.Type
}

func (w checkedWindows) Prepare(p window.Problem) (driver.WindowPlan, error) {
	plan, err := w.Windows.Prepare(p)
	if err != nil {
		return nil, err
	}
	_, err = w.device.checked.get(windowKernel{p.Kind, p.Type}, func() (struct{}, error) {
		if p.Type == conv.Float32 {
			return struct{}{}, tryPooling[float32](w, p.Kind, p.Type)
		}
		return struct{}{}, tryPooling[float64](w, p.Kind, p.Type)
	})
	if err != nil {
		return nil, errors.Wrapf(err, "checking the kernel for %v", p.Kind)
	}
	return plan, nil
}

// tryPooling compares a pooling kernel with the reference, on windows that overlap and meet the padding.
func tryPooling[T conv.Float](w checkedWindows, kind window.Kind, t conv.Type) error {
	p := window.Problem{
		Kind: window.MaxPool, Type: t, N: 2, C: 3, In: conv.Axes{3, 11, 14},
		Window: conv.Axes{2, 3, 3}, Stride: conv.Axes{1, 2, 2}, Pad: conv.Axes{0, 1, 1}, Out: conv.Axes{2, 6, 7},
	}
	want := window.Reference(p, [][]float64{conv.SeededSlice[float64](1, p.Len())})
	var places []byte
	for _, place := range want[1] {
		places = binary.NativeEndian.AppendUint16(places, uint16(place))
	}
	pooled := len(want[0])
	got, gotPlaces := make([]T, pooled), make([]byte, len(places))
	inputs := [][]byte{driver.Bytes(conv.SeededSlice[T](1, p.Len()))}
	outputs := [][]byte{driver.Bytes(got), gotPlaces}
	if kind == window.MaxPoolGradient {
		p.Kind, got, gotPlaces = kind, make([]T, p.Len()), places
		want = window.Reference(p, [][]float64{conv.SeededSlice[float64](2, pooled), want[1]})
		inputs = [][]byte{driver.Bytes(conv.SeededSlice[T](2, pooled)), places}
		outputs = [][]byte{driver.Bytes(got)}
	}

	if err := w.runOnce(p, inputs, outputs); err != nil {
		return err
	}
	if off := conv.RelativeError(got, want[0]); off > conv.Tolerance(t, conv.Exact) {
		return errors.Errorf("the relative error is %.3g", off)
	}
	if !slices.Equal(gotPlaces, places) {
		return errors.New("the places of the maxima are wrong")
	}
	return nil
}

// runOnce runs a problem on host memory. It uploads the outputs too, over whatever an earlier run left.
func (w checkedWindows) runOnce(p window.Problem, inputs, outputs [][]byte) error {
	plan, err := w.Windows.Prepare(p)
	if err != nil {
		return err
	}
	stream, err := w.device.Stream()
	if err != nil {
		return err
	}
	var buffers []driver.Buffer
	defer func() {
		stream.Close()
		for _, b := range buffers {
			w.device.Free(b)
		}
	}()
	for _, data := range slices.Concat(inputs, outputs) {
		b, err := w.device.Alloc(len(data))
		if err != nil {
			return err
		}
		buffers = append(buffers, b)
		if err := stream.Upload(b, data); err != nil {
			return err
		}
	}

	args := driver.WindowArgs{Inputs: buffers[:len(inputs)], Outputs: buffers[len(inputs):]}
	if err := plan.Run(stream, args); err != nil {
		return err
	}
	for i, data := range outputs {
		if err := stream.Download(data, args.Outputs[i]); err != nil {
			return err
		}
	}
	return nil
}
