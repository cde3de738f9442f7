package vm

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// scalars gathers a program's single numbers in a vector of each type, so that they come down from a GPU in one copy.
type scalars struct {
	parts   [2][]*ir.Value // by type
	vectors [2]*slot

	nodes     []scalar
	constants []computedNode
	// nanFlags are 1 where their node holds a NaN.
	nanFlags []scalar
}

// scalar is a place in one of the vectors.
type scalar struct {
	node  *gorgonia.Node
	typ   conv.Type
	index int
}

func (s *scalars) place(n *gorgonia.Node, v *ir.Value) scalar {
	s.parts[v.Type] = append(s.parts[v.Type], v.Reshape(1))
	return scalar{n, v.Type, len(s.parts[v.Type]) - 1}
}

func (s *scalars) add(n *gorgonia.Node, v *ir.Value) {
	if v.Kind != ir.Constant {
		s.nodes = append(s.nodes, s.place(n, v))
		return
	}
	memory := driver.HostBuffer(make([]float64, 1))
	memory.Set(v.Type, 0, v.Number)
	value := lower.Value(n, v.Type, memory)
	s.constants = append(s.constants, computedNode{n, func() gorgonia.Value { return value }})
}

// in returns the place's part of a vector.
func (at scalar) in(vector driver.Buffer) driver.Buffer {
	return vector.Slice(at.index*at.typ.Size(), at.typ.Size())
}

// addScalars exposes every scalar node, and adds the checks for NaN.
func (c *compilation) addScalars() {
	for _, n := range c.nodes {
		if !lower.IsStatement(n) && n.IsScalar() {
			c.expose(n)
		}
	}
	if c.config.CheckNaN {
		c.addNaNFlags()
	}
	for t, parts := range c.scalars.parts {
		if len(parts) > 0 {
			c.graph.Origin = parts[len(parts)-1].Base().Origin
			c.scalars.vectors[t] = c.addPrivate(ir.Concat(0, parts...), true)
		}
	}
}

// addNaNFlags checks each node that is computed anyway, which leaves out those that a rule has replaced.
func (c *compilation) addNaNFlags() {
	needed := map[*ir.Value]bool{}
	for _, v := range ir.Needed(slices.Concat(c.values, c.scalars.parts[0], c.scalars.parts[1])...) {
		needed[v] = true
	}
	for origin, n := range c.nodes {
		v := c.graph.Dense(n)
		step, _ := c.graph.Computed(n)
		if v != nil && (needed[v.Base()] || needed[step]) {
			c.graph.Origin = origin
			isNaN := ir.Apply(expr.NotEqual, v, v).Reshape(v.Size())
			c.scalars.nanFlags = append(c.scalars.nanFlags, c.scalars.place(n, isNaN.Reduce(expr.Greatest, 0)))
		}
	}
}

func (p *program) checkNaN() error {
	for _, flag := range p.scalars.nanFlags {
		if p.scalars.vectors[flag.typ].array.HostMemory().At(flag.typ, flag.index) != 0 {
			return errors.Wrapf(ErrNaN, "node %q", flag.node.Name())
		}
	}
	return nil
}

// expose gives the nodes their values. They are copies, since programs keep a loss from step to step.
func (s *scalars) expose() {
	var copies [len(s.vectors)]driver.Buffer
	for t, vector := range s.vectors {
		if vector != nil {
			copies[t] = driver.HostBuffer(make([]float64, conv.CeilDiv(vector.bytes(), 8)))
			copy(driver.Elements[byte](copies[t]), driver.Elements[byte](vector.array.HostMemory()))
		}
	}
	for _, at := range s.nodes {
		memory := at.in(copies[at.typ])
		if at.node.Dtype() == tensor.Bool {
			bridge.Bind(at.node, lower.Value(at.node, at.typ, memory))
		} else {
			bridge.Bind(at.node, scalarOver(at.typ, memory))
		}
	}
	for _, c := range s.constants {
		bridge.Bind(c.node, c.value())
	}
}
