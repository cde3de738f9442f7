package expression

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/pkg/errors"
)

// Trial returns a small kernel that uses what a compiler or a driver is likeliest to get wrong:
// wide accesses, the maths library, and merging within and across waves.
func Trial(t conv.Type) expr.Kernel {
	whole, perChannel := expr.View{Strides: []int{2000, 1000, 1}}, expr.View{Strides: []int{0, 1, 0}}
	return expr.Kernel{
		Type: t, Shape: []int{3, 2, 1000},
		Inputs: []expr.Input{{View: whole}},
		Code:   []expr.Instruction{{Op: expr.Load}, {Op: expr.Sigmoid}},
		Outputs: []expr.Output{
			{View: whole, Value: 1},
			{View: perChannel, Value: 1, Reduction: expr.Sum},
			{View: perChannel, Value: 1, Reduction: expr.Variance},
		},
	}
}

// CheckTrial compares a run of Trial's plan with the reference.
func CheckTrial(device driver.Device, t conv.Type, plan driver.ExpressionPlan) error {
	if t == conv.Float32 {
		return checkTrial[float32](device, Trial(t), plan)
	}
	return checkTrial[float64](device, Trial(t), plan)
}

func checkTrial[T conv.Float](device driver.Device, k expr.Kernel, plan driver.ExpressionPlan) error {
	// The input and each output get a slot of one allocation, and the workspace the rest.
	slot := k.Points() * k.Type.Size()
	tensors := (1 + len(k.Outputs)) * slot
	memory, err := device.Alloc(tensors + plan.Workspace())
	if err != nil {
		return err
	}
	defer device.Free(memory)
	stream, err := device.Stream()
	if err != nil {
		return err
	}
	defer stream.Close()

	args := driver.ExpressionArgs{
		Inputs: []driver.Buffer{memory.Slice(0, slot)}, Workspace: memory.Slice(tensors, plan.Workspace()),
	}
	want := make([][]float64, len(k.Outputs))
	for i, out := range k.Outputs {
		args.Outputs = append(args.Outputs, memory.Slice((1+i)*slot, slot))
		want[i] = make([]float64, out.Extent(k.Shape))
	}
	expr.Reference(k, [][]float64{conv.SeededSlice[float64](1, k.Points())}, want, nil, nil)

	// The upload also clears the outputs, where an earlier trial may have left right numbers.
	data := make([]T, tensors/k.Type.Size())
	copy(data, conv.SeededSlice[T](1, k.Points()))
	if err := stream.Upload(memory, driver.Bytes(data)); err != nil {
		return err
	}
	if err := plan.Run(stream, args); err != nil {
		return err
	}
	if err := stream.Download(driver.Bytes(data), memory); err != nil {
		return err
	}
	for i := range want {
		if off := conv.RelativeError(data[(1+i)*k.Points():], want[i]); off > conv.Tolerance(k.Type, conv.Exact) {
			return errors.Errorf("output %d is off by %.3g", i, off)
		}
	}
	return nil
}
