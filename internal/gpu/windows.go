package gpu

import (
	"encoding/binary"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	kernels "github.com/findconv/findconv/internal/gpu/window"
	"github.com/findconv/findconv/internal/resample"
	"github.com/findconv/findconv/internal/window"
	"github.com/pkg/errors"
)

// Windows implements driver.Device. No search ever verifies a pooling or resampling
// kernel, so each is checked against the reference before a process first uses it.
func (d *Device) Windows() driver.Windows { return checkedWindows{kernels.New(d), d} }

type checkedWindows struct {
	driver.Windows
	device *Device
}

type windowKernel struct {
	name    string
	element conv.Type
}

func (w checkedWindows) Prepare(p window.Problem) (driver.WindowPlan, error) {
	plan, err := w.Windows.Prepare(p)
	if err != nil {
		return nil, err
	}
	_, err = w.device.checked.get(windowKernel{p.Kind.String(), p.Type}, func() (struct{}, error) {
		try := tryPooling[float32]
		if p.Type == conv.Float64 {
			try = tryPooling[float64]
		}
		if err := try(w, p.Kind, p.Type, conv.Axes{1, 1, 1}); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, try(w, p.Kind, p.Type, conv.Axes{2, 1, 3})
	})
	if err != nil {
		return nil, errors.Wrapf(err, "checking the kernel for %v", p.Kind)
	}
	return plan, nil
}

// tryPooling compares a pooling kernel with the reference, on windows that overlap and meet the padding.
func tryPooling[T conv.Float](w checkedWindows, kind window.Kind, t conv.Type, dilation conv.Axes) error {
	p := window.Problem{
		Kind: window.MaxPool, Type: t, N: 2, C: 3, In: conv.Axes{3, 11, 14}, Dilation: dilation,
		Window: conv.Axes{2, 3, 3}, Stride: conv.Axes{1, 2, 2}, Pad: conv.Axes{0, 1, 1}, Out: conv.Axes{2, 6, 7},
	}
	want := window.Reference(p, [][]float64{conv.SeededSlice[float64](1, p.Len())})
	var places []byte
	for _, place := range want[1] {
		places = binary.NativeEndian.AppendUint16(places, uint16(place))
	}
	got, gotPlaces := make([]T, len(want[0])), make([]byte, len(places))
	inputs := [][]byte{driver.Bytes(conv.SeededSlice[T](1, p.Len()))}
	outputs := [][]byte{driver.Bytes(got), gotPlaces}
	if kind != window.MaxPool {
		p.Kind = kind
		sizes, _ := p.Sizes()
		count := sizes[0] / t.Size()
		want = window.Reference(p, [][]float64{conv.SeededSlice[float64](2, count), want[1]})
		got, gotPlaces = make([]T, len(want[0])), places
		inputs = [][]byte{driver.Bytes(conv.SeededSlice[T](2, count)), places}
		outputs = [][]byte{driver.Bytes(got)}
	}

	plan, err := w.Windows.Prepare(p)
	if err != nil {
		return err
	}
	if err := w.runOnce(plan, inputs, outputs); err != nil {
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

func (w checkedWindows) PrepareResampling(p resample.Problem) (driver.ResamplingPlan, error) {
	plan, err := w.Windows.PrepareResampling(p)
	if err != nil {
		return nil, err
	}
	_, err = w.device.checked.get(windowKernel{"resample", p.Type}, func() (struct{}, error) {
		if p.Type == conv.Float32 {
			return struct{}{}, tryResampling[float32](w, p.Type)
		}
		return struct{}{}, tryResampling[float64](w, p.Type)
	})
	if err != nil {
		return nil, errors.Wrap(err, "checking the kernel for resampling")
	}
	return plan, nil
}

// tryResampling compares the kernel with the reference, on a copy, an empty row and sums.
func tryResampling[T conv.Float](w checkedWindows, t conv.Type) error {
	p := resample.Problem{Type: t, Outer: 6, Inner: 37, Table: resample.NewTable(3, [][]resample.Tap{
		{{Index: 2, Weight: 1}}, {}, {{Index: 1, Weight: 1}, {Index: 0, Weight: -2}}, {{Index: 0, Weight: 0.25}},
	})}
	plan, err := w.Windows.PrepareResampling(p)
	if err != nil {
		return err
	}
	got, x := make([]T, p.OutLen()), driver.Bytes(conv.SeededSlice[T](1, p.InLen()))
	if err := w.runOnce(plan, [][]byte{x, plan.Table()}, [][]byte{driver.Bytes(got)}); err != nil {
		return err
	}
	want := resample.Reference(p, conv.SeededSlice[float64](1, p.InLen()))
	if off := conv.RelativeError(got, want); off > conv.Tolerance(t, conv.Exact) {
		return errors.Errorf("the relative error is %.3g", off)
	}
	return nil
}

// runOnce runs a plan on host memory. It uploads the outputs too, over whatever an earlier run left.
func (w checkedWindows) runOnce(plan driver.WindowPlan, inputs, outputs [][]byte) error {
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
