package ir

// Needed lists, by ID, the given values of one graph and all that they depend on.
func Needed(results ...*Value) []*Value {
	if len(results) == 0 {
		return nil
	}
	all := results[0].graph.values
	needed := make([]bool, len(all))
	for _, v := range results {
		needed[v.ID] = true
	}
	count := 0
	for id := len(all) - 1; id >= 0; id-- {
		if needed[id] {
			count++
			for _, in := range all[id].Inputs {
				needed[in.ID] = true
			}
		}
	}
	values := make([]*Value, 0, count)
	for id, v := range all {
		if needed[id] {
			values = append(values, v)
		}
	}
	return values
}

// Copy builds in g a value like one of any graph, but from the given inputs, which have the shapes of its own.
func (g *Graph) Copy(v *Value, inputs []*Value) *Value {
	switch v.Kind {
	case Elementwise:
		return Apply(v.Op, inputs...)
	case Reshape:
		return inputs[0].Reshape(v.Shape...)
	case View:
		return inputs[0].View(v.Shape, v.Views[0])
	case Reduce:
		return inputs[0].ReduceTo(v.Reduction, v.Shape)
	}
	other := *v
	other.Inputs = inputs
	return g.add(other)
}

// Builder is given a value and its inputs' replacements. It returns a replacement of
// the same shape, or nil to have the value copied.
type Builder func(old *Value, inputs []*Value) *Value

// Rewrite builds in g the results of another graph, and all that they depend on, in order. Build may be nil.
func (g *Graph) Rewrite(results []*Value, build Builder) []*Value {
	if len(results) == 0 {
		return nil
	}
	built := make([]*Value, len(results[0].graph.values))
	translate := func(old []*Value) []*Value {
		values := make([]*Value, len(old))
		for i, v := range old {
			values[i] = built[v.ID]
		}
		return values
	}
	for _, old := range Needed(results...) {
		inputs := translate(old.Inputs)
		if build != nil {
			built[old.ID] = build(old, inputs)
		}
		if built[old.ID] == nil {
			built[old.ID] = g.Copy(old, inputs)
		}
	}
	return translate(results)
}
