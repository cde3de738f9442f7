// Package layers is the GPU's driver.Layers. Each layer.Kind is one kernel for each
// element type, which takes all its sizes as arguments.
package layers

import (
	_ "embed"
	"fmt"
	"slices"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
)

const (
	threadBits = 8
	threads    = 1 << threadBits
)

// Tests lower these limits.
var (
	// blocksPerUnit bounds a grid. Past it, a block takes several turns.
	blocksPerUnit = 256
	// narrowLimit bounds 32-bit indices, with room for one more step of a grid.
	narrowLimit = 1 << 30
)

var (
	//go:embed hip/common.hip
	commonSource string
	//go:embed hip/elements.hip
	elementsSource string
	//go:embed hip/channels.hip
	channelsSource string
	//go:embed hip/pool.hip
	poolSource string
)

// New returns the layers of the loader's GPU.
func New(l kernel.Loader) driver.Layers { return layers{l} }

type layers struct{ loader kernel.Loader }

// family is the kernels of one source file, which take the same struct.
type family struct {
	source, argsType string
	argsSize         uintptr
	// launches returns the arguments of each launch of the problem's kernel, in order.
	launches func(p layer.Problem, t kernel.Target) []launch
}

var (
	elements = family{elementsSource, "ElementArgs", unsafe.Sizeof(elementArgs{}), elementLaunches}
	maps     = family{channelsSource, "ChannelArgs", unsafe.Sizeof(channelArgs{}), mapLaunches}
	reducers = family{channelsSource, "ChannelArgs", unsafe.Sizeof(channelArgs{}), reduceLaunches}
	pools    = family{poolSource, "PoolArgs", unsafe.Sizeof(poolArgs{}), poolLaunches}
)

var functions = [layer.Kinds]struct {
	*family
	name     string
	template []string
}{
	layer.Add:               {&elements, "addTensors", nil},
	layer.Rectify:           {&elements, "rectify", nil},
	layer.Signs:             {&elements, "signs", nil},
	layer.Draw:              {&elements, "draw", nil},
	layer.Select:            {&elements, "selectFactor", nil},
	layer.Sum:               {&reducers, "reduceChannels", []string{"Sum"}},
	layer.Moments:           {&reducers, "reduceChannels", []string{"Moments"}},
	layer.NormalizeSums:     {&reducers, "reduceChannels", []string{"NormalizeSums"}},
	layer.Spread:            {&maps, "mapChannels", []string{"Spread"}},
	layer.Normalize:         {&maps, "mapChannels", []string{"Normalize"}},
	layer.NormalizeGradient: {&maps, "mapChannels", []string{"NormalizeGradient"}},
	layer.MaxPool:           {&pools, "pool", []string{"MaxPool"}},
	layer.MaxPoolGradient:   {&pools, "pool", []string{"MaxPoolGradient"}},
}

// Specs lists all the kernels for an element type, by layer.Kind.
func Specs(t conv.Type) []kernel.Spec {
	element := [...]string{conv.Float32: "float", conv.Float64: "double"}[t]
	defines := []string{"REAL=" + element, fmt.Sprint("THREADS=", threads)}
	specs := make([]kernel.Spec, len(functions))
	for kind, f := range functions {
		specs[kind] = kernel.Spec{
			Name: f.name, Sources: []string{commonSource, f.source}, Template: f.template, Defines: defines,
			ArgsType: f.argsType, ArgsSize: int(f.argsSize), Threads: threads,
		}
	}
	return specs
}

func (l layers) Workspace(p layer.Problem) int {
	if functions[p.Kind].family != &reducers {
		return 0
	}
	return reduceWorkspace(p, l.loader.Target())
}

func (l layers) Prepare(p layer.Problem) (driver.LayerPlan, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	kernels, err := l.loader.Load(Specs(p.Type)[p.Kind])
	if err != nil {
		return nil, err
	}
	return &plan{p, driver.NeedsOf(p, l.Workspace(p)), kernels[0], functions[p.Kind].launches(p, l.loader.Target())}, nil
}

// operands mirrors Operands, with which every kernel's arguments start.
type operands struct {
	inputs                     [5]uint64
	outputs                    [2]uint64
	workspace, seed            uint64
	factor, otherwise, epsilon float64
}

// launch is a grid's blocks, and its arguments but for the operands.
type launch struct {
	blocks int64
	args   []byte
}

// gridFor returns the blocks of a grid that has this many turns to take.
func gridFor(turns int, t kernel.Target) int64 {
	return int64(min(turns, blocksPerUnit*max(t.ComputeUnits, 1)))
}

type plan struct {
	problem  layer.Problem
	needs    driver.LayerNeeds
	kernel   kernel.Kernel
	launches []launch
}

func (p *plan) Run(s driver.Stream, args driver.LayerArgs) error {
	if err := p.needs.Check(args); err != nil {
		return errors.Wrap(err, p.problem.String())
	}
	io := operands{
		workspace: uint64(args.Workspace.Address()), seed: args.Seed,
		factor: p.problem.Factor, otherwise: p.problem.Otherwise, epsilon: p.problem.Epsilon,
	}
	for i, b := range args.Inputs {
		io.inputs[i] = uint64(b.Address())
	}
	for i, b := range args.Outputs {
		io.outputs[i] = uint64(b.Address())
	}
	for _, l := range p.launches {
		bytes := slices.Clone(l.args)
		copy(bytes, kernel.Args(&io))
		if err := p.kernel.Launch(s, [3]int{int(l.blocks), 1, 1}, bytes); err != nil {
			return err
		}
	}
	return nil
}
