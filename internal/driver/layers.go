package driver

import "github.com/findconv/findconv/internal/layer"

// Layers is a device's kernels for the layers between convolutions. It takes any problem.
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
