package driver

import (
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
)

// Layers is a device's kernels for the layers between convolutions. It takes any
// problem that passes its Check.
type Layers interface {
	// Workspace returns the bytes of scratch memory that the plan needs.
	Workspace(p layer.Problem) int
	// Prepare compiles nothing for a new size or number.
	Prepare(p layer.Problem) (LayerPlan, error)
}

// LayerPlan is a kernel prepared for one problem, under the rules of Plan.
type LayerPlan interface {
	Run(s Stream, args LayerArgs) error
}

// LayerArgs holds the buffers that the problem's Sizes lists, aligned as in Args.
// On a host device, masks and places are aligned to 8 bytes.
type LayerArgs struct {
	Inputs, Outputs []Buffer
	Workspace       Buffer
	Seed            uint64 // for layer.Draw
}

// LayerNeeds is the bytes that a plan needs in each of its buffers.
type LayerNeeds struct {
	Inputs, Outputs []int
	Workspace       int
}

// NeedsOf returns the needs of a problem's plan.
func NeedsOf(p layer.Problem, workspace int) LayerNeeds {
	inputs, outputs := p.Sizes()
	return LayerNeeds{inputs, outputs, workspace}
}

// Check returns an error if a buffer is missing or too small.
func (n LayerNeeds) Check(args LayerArgs) error {
	if args.Workspace.Size() < n.Workspace {
		return errors.Errorf("the workspace has %d bytes, and needs %d", args.Workspace.Size(), n.Workspace)
	}
	if err := checkSizes("input", args.Inputs, n.Inputs); err != nil {
		return err
	}
	return checkSizes("output", args.Outputs, n.Outputs)
}

func checkSizes(role string, buffers []Buffer, sizes []int) error {
	if len(buffers) != len(sizes) {
		return errors.Errorf("got %d %ss, and need %d", len(buffers), role, len(sizes))
	}
	for i, b := range buffers {
		if b.Size() < sizes[i] {
			return errors.Errorf("%s %d has %d bytes, and needs %d", role, i, b.Size(), sizes[i])
		}
	}
	return nil
}
