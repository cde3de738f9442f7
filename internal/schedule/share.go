package schedule

import "github.com/findconv/findconv/internal/ir"

// A smaller frozen value is quicker to compute for each program than to look up.
const minSharedElements = 1 << 12

// shareFrozen hands to Options.Share the large frozen values that the others read, such as a folded filter.
func (c *compiler) shareFrozen() (err error) {
	if c.Share == nil {
		return nil
	}
	inputs := map[*ir.Value]int{}
	for _, v := range c.values {
		for _, in := range v.Inputs {
			source := in.Base()
			for source.Expands() {
				source = source.Inputs[0]
			}
			_, seen := inputs[source]
			if seen || v.Frozen || !source.Frozen || len(source.Inputs) == 0 || source.Kind == ir.Places ||
				source.Size() < minSharedElements {
				continue
			}
			if inputs[source], err = c.Share(source); err != nil {
				return err
			}
		}
	}
	if len(inputs) == 0 {
		return nil
	}
	g := new(ir.Graph)
	c.outputs = g.Rewrite(c.outputs, func(old *ir.Value, _ []*ir.Value) *ir.Value {
		g.Origin = old.Origin
		if index, shared := inputs[old]; shared {
			return g.FrozenInput(index, old.Type, old.Shape)
		}
		return nil
	})
	return c.prune()
}
