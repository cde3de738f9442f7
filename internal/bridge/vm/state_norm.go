package vm

import (
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Statistics reads and replaces the running statistics of a batch norm, ours or Gorgonia's.
type Statistics struct {
	Type     conv.Type
	Channels int
	op       gorgonia.Op
}

// Read returns the means and the variances, for reading only.
func (s Statistics) Read() (mean, variance driver.Buffer, err error) {
	o, isOurs := s.op.(*bridge.Op)
	if !isOurs {
		mean, variance = s.gorgonias()
		return mean, variance, nil
	}
	var both engine.Array
	if _, err := o.Layer.Running.CopyTo(&both); err != nil {
		return mean, variance, err
	}
	size := s.Channels * s.Type.Size()
	return both.HostMemory().Slice(0, size), both.HostMemory().Slice(size, size), nil
}

// Write copies in new statistics, even if the old ones were lost.
func (s Statistics) Write(mean, variance driver.Buffer) {
	if o, isOurs := s.op.(*bridge.Op); isOurs {
		o.Layer.Running.Set(mean, variance)
		return
	}
	ownMean, ownVariance := s.gorgonias()
	copyBytes(ownMean, mean)
	copyBytes(ownVariance, variance)
}

func (s Statistics) gorgonias() (mean, variance driver.Buffer) {
	m, v := s.op.(*gorgonia.BatchNormOp).Stats()
	return memoryOf(m.(*tensor.Dense)), memoryOf(v.(*tensor.Dense))
}

// Norms is what the norms of some graphs make of their variables.
type Norms struct {
	// ByScale lists the batch norms that each variable scales, in the order in which they were built.
	ByScale map[*gorgonia.Node][]Statistics
	// PerChannel holds the scales and biases of norms of every kind, and the slopes of PReLUs.
	PerChannel map[*gorgonia.Node]bool
}

// FindNorms looks through the graphs of some weights.
func FindNorms(parameters []Parameter) Norms {
	norms := Norms{map[*gorgonia.Node][]Statistics{}, map[*gorgonia.Node]bool{}}
	seen := map[*gorgonia.ExprGraph]bool{}
	for _, p := range parameters {
		if g := p.Node.Graph(); !seen[g] {
			seen[g] = true
			norms.addGraph(g)
		}
	}
	return norms
}

func (norms Norms) addGraph(g *gorgonia.ExprGraph) {
	// A batch norm without a scale of its own is multiplied by one in the first node that reads it.
	unscaled := map[*gorgonia.Node]bool{}
	for _, n := range g.AllNodes() {
		inputs := bridge.Inputs(n)
		if i := slices.IndexFunc(inputs, func(in *gorgonia.Node) bool { return unscaled[in] }); i >= 0 {
			if scale := scaleAmong(inputs); scale != nil {
				delete(unscaled, inputs[i])
				norms.addBatchNorm(inputs[i], scale)
			}
		}
		switch o := n.Op().(type) {
		case *gorgonia.BatchNormOp:
			unscaled[n] = true
		case *bridge.Op:
			if !o.IsOutput() {
				continue
			}
			if strings.Contains(o.Layer.Name, "Norm") || o.Layer.Name == "PReLU" {
				for _, in := range inputs[1:] {
					norms.PerChannel[in] = true
				}
			}
			if o.Layer.Running != nil && len(inputs) == 1 {
				unscaled[n] = true
			} else if o.Layer.Running != nil {
				norms.addBatchNorm(n, scaleAmong(inputs[1:2]))
			}
		}
	}
}

func (norms Norms) addBatchNorm(n, scale *gorgonia.Node) {
	if scale != nil {
		t, _ := bridge.TypeOf(n.Dtype())
		norms.ByScale[scale] = append(norms.ByScale[scale], Statistics{t, n.Shape()[1], n.Op()})
		norms.PerChannel[scale] = true
	}
}

// scaleAmong returns the first variable that is one of some nodes, or is reshaped or broadcast to one. It may be nil.
func scaleAmong(nodes gorgonia.Nodes) *gorgonia.Node {
	for _, n := range nodes {
		for strings.HasSuffix(bridge.OpType(n), ".reshapeOp") || strings.HasSuffix(bridge.OpType(n), ".repeatOp") {
			n = bridge.Children(n)[0]
		}
		if n.IsVar() {
			return n
		}
	}
	return nil
}
