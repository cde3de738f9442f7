package op

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// transfers holds the copies around one run on a GPU. A nil one copies nothing.
// Operands go up at every run, since solvers change weights in place.
type transfers struct {
	block    driver.Buffer
	operands []transfer
	result   transfer
}

type transfer struct {
	host   []byte
	device driver.Buffer
}

// stage lays a pass's tensors out in one allocation on a GPU, and returns their buffers there.
func stage(device driver.Device, host driver.Args, pass conv.Pass) (*transfers, driver.Args, error) {
	args := host
	operands := pass.Operands()
	buffers := [...]*driver.Buffer{args.Of(pass.Result()), args.Of(operands[0]), args.Of(operands[1]), &args.Bias}
	size := 0
	for _, b := range buffers {
		size += conv.RoundUp(b.Size(), driver.Alignment)
	}
	block, err := device.Alloc(size)
	if err != nil {
		return nil, args, errors.Wrap(err, "allocating the tensors")
	}

	var all []transfer
	offset := 0
	for _, b := range buffers {
		if b.Size() > 0 {
			t := transfer{driver.Elements[byte](*b), block.Slice(offset, b.Size())}
			all, *b = append(all, t), t.device
			offset += conv.RoundUp(b.Size(), driver.Alignment)
		}
	}
	return &transfers{block: block, result: all[0], operands: all[1:]}, args, nil
}

func (t *transfers) upload(s driver.Stream) error {
	if t == nil {
		return nil
	}
	for _, operand := range t.operands {
		if err := s.Upload(operand.device, operand.host); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfers) download(s driver.Stream) error {
	if t == nil {
		return nil
	}
	return s.Download(t.result.host, t.result.device)
}
