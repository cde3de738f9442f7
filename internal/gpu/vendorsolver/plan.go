package vendorsolver

import (
	"runtime"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/pkg/errors"
)

// plan is the library's sums, and then a kernel of ours for the epilogue.
type plan struct {
	solver    *Solver
	problem   conv.Problem
	workspace int
	sums      Convolution
	epilogue  driver.ExpressionPlan // or nil
}

func (p *plan) Run(s driver.Stream, args driver.Args) error {
	defer runtime.KeepAlive(p) // whose cleanup destroys the sums
	// cuDNN is not told the workspace's size, and a kernel that overruns it may lose the GPU.
	if args.Workspace.Size() < p.workspace {
		return errors.Errorf("the workspace has %d bytes, and needs %d", args.Workspace.Size(), p.workspace)
	}
	args.Workspace = args.Workspace.Slice(0, p.workspace)
	stream, err := p.solver.gpu.RuntimeStream(s)
	if err != nil {
		return err
	}
	err = p.solver.withHandle(stream, func(h Handle) error { return p.sums.Run(h, args) })
	if err != nil {
		// The libraries' statuses do not tell a lost GPU from other failures, but the runtime's do.
		if waited := s.Wait(); errors.Is(waited, driver.ErrDeviceLost) {
			return waited
		}
		return err
	}
	if p.epilogue == nil {
		return nil
	}
	tensors := []driver.Buffer{*args.Of(p.problem.Pass.Result())}
	if p.problem.Bias {
		tensors = append(tensors, args.Bias)
	}
	return p.epilogue.Run(s, driver.ExpressionArgs{Inputs: tensors, Outputs: tensors[:1]})
}

// prepareEpilogue returns the kernel that applies a problem's bias and activation in place, or nil if it has neither.
func prepareEpilogue(device driver.Device, p conv.Problem) (driver.ExpressionPlan, error) {
	if !p.Bias && !p.Rectify {
		return nil, nil
	}
	channels, pixels := p.K, p.Out.Volume()
	if p.Pass == conv.BackwardData {
		channels, pixels = p.C, p.In.Volume()
	}
	result := expr.View{Strides: []int{channels * pixels, pixels, 1}}
	k := expr.Kernel{Type: p.Type, Shape: []int{p.N, channels, pixels}, Inputs: []expr.Input{{View: result}}}
	emit := func(in expr.Instruction) int {
		k.Code = append(k.Code, in)
		return len(k.Code) - 1
	}
	value := emit(expr.Instruction{Op: expr.Load})
	if p.Bias {
		k.Inputs = append(k.Inputs, expr.Input{View: expr.View{Strides: []int{0, 1, 0}}})
		bias := emit(expr.Instruction{Op: expr.Load, Index: 1})
		value = emit(expr.Instruction{Op: expr.Add, Args: [3]int{value, bias}})
	}
	if p.Rectify {
		zero, slope := emit(expr.Instruction{Op: expr.Const}), emit(expr.Instruction{Op: expr.Const, Value: p.Slope})
		negative := emit(expr.Instruction{Op: expr.Less, Args: [3]int{value, zero}})
		scaled := emit(expr.Instruction{Op: expr.Mul, Args: [3]int{value, slope}})
		value = emit(expr.Instruction{Op: expr.Select, Args: [3]int{negative, scaled, value}})
	}
	k.Outputs = []expr.Output{{View: result, Value: value}}
	plans, err := device.Expressions().Prepare(k)
	if err != nil {
		return nil, err
	}
	return plans[0], nil
}
