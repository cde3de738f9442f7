package lower

import (
	"maps"
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// The gradient of each part of a Concat is a slice of the whole's. Gorgonia hashes only the low byte of a slice's
// bounds, so parts of one length that start a multiple of 256 apart, as in a wide U-Net, all get the first one's.
// Here each reader of that merged slice is given the elements of the part that it works for.

// part is an input of a Concat, and where it starts.
type part struct {
	*gorgonia.Node
	start int
}

// sliceHash is what Gorgonia tells slices apart by.
type sliceHash struct {
	of           *gorgonia.Node
	axis, length int
	start        byte
}

// reslice says that a node is to see another start in place of a slice's own.
type reslice struct {
	slice *gorgonia.Node
	sliceHash
	from int
}

// separateSlices finds the merged slices, and warns of any whose readers cannot be told apart.
func (g *Graph) separateSlices() {
	g.reslices = map[*gorgonia.Node][]reslice{}
	readers := map[*gorgonia.Node]gorgonia.Nodes{}
	parts, seen := map[sliceHash][]part{}, map[*gorgonia.Node]bool{}
	for _, n := range g.Nodes {
		for _, operand := range bridge.Children(n) {
			if _, isSlice := operand.Op().(slicer); isSlice {
				readers[operand] = append(readers[operand], n)
			}
		}
	}
	for _, n := range g.Nodes {
		hash, start, ok := hashOfSlice(n)
		if !ok {
			continue
		}
		if !seen[hash.of] {
			seen[hash.of] = true
			listParts(hash.of, parts)
		}
		if !slices.ContainsFunc(parts[hash], func(p part) bool { return p.start != start }) {
			continue
		}
		owners, ok := ownersOf(n, readers[n], parts[hash])
		if !ok || g.config.Irregular[hash.of] {
			warn("Concat mixes up the gradients of equally long parts that start a multiple of 256 apart", n)
			continue
		}
		for _, reader := range readers[n] {
			g.reslices[reader] = append(g.reslices[reader], reslice{n, hash, owners[reader].start})
		}
	}
}

// slicer is the op of a slice, or of its gradient.
type slicer interface{ IsSlice() tensor.Slice }

func hashOfSlice(n *gorgonia.Node) (hash sliceHash, start int, ok bool) {
	o, isSlice := n.Op().(slicer)
	if !isSlice || !is(n, sliceOp) || o.IsSlice() == nil {
		return sliceHash{}, 0, false
	}
	axis, ok := bridge.Field[int](o, "along")
	if !ok {
		return sliceHash{}, 0, false
	}
	s := o.IsSlice()
	return sliceHash{child(n, 0), *axis, s.End() - s.Start(), byte(s.Start())}, s.Start(), true
}

// listParts adds, by the hashes of their slices, the differentiated parts of the Concats that have a gradient.
func listParts(grad *gorgonia.Node, parts map[sliceHash][]part) {
	for _, whole := range grad.DerivOf() {
		if !is(whole, concatOp) {
			continue
		}
		axis, ok := bridge.Field[int](whole.Op(), "axis")
		if !ok {
			continue
		}
		start := 0
		for _, n := range bridge.Children(whole) {
			hash := sliceHash{grad, *axis, n.Shape()[*axis], byte(start)}
			if n.Deriv() != nil {
				parts[hash] = append(parts[hash], part{n, start})
			}
			start += hash.length
		}
	}
}

// ownersOf tells which part each reader of a merged slice works for, or fails if that is in any doubt.
func ownersOf(merged *gorgonia.Node, readers gorgonia.Nodes, parts []part) (map[*gorgonia.Node]part, bool) {
	owners := map[*gorgonia.Node]part{}
	var direct []part // those whose whole gradient is the slice
	for _, p := range parts {
		if p.Deriv() == merged {
			direct = append(direct, p)
			continue
		}
		sums := sumsWith(merged, p.Deriv())
		if len(sums) != 1 || owners[sums[0]].Node != nil {
			return nil, false
		}
		owners[sums[0]] = p
	}
	// An Add hands its gradient on to its inputs, which then read the slice too.
	isHandedOn := len(merged.DerivOf()) > len(direct)
	if slices.ContainsFunc(merged.DerivOf(), (*gorgonia.Node).IsVar) || isHandedOn && len(direct) > 1 {
		return nil, false
	}
	for _, reader := range readers {
		if owners[reader].Node != nil {
			continue
		}
		candidates := direct
		if len(direct) > 1 {
			candidates = partsRead(reader, direct)
		}
		if len(candidates) != 1 {
			return nil, false
		}
		owners[reader] = candidates[0]
	}
	return owners, true
}

// sumsWith lists the nodes that add a term in a chain of sums, once for each time that they do.
func sumsWith(term, sum *gorgonia.Node) (sums gorgonia.Nodes) {
	for ; operator(sum) == "+"; sum = child(sum, 0) {
		for _, operand := range bridge.Children(sum) {
			if operand == term {
				sums = append(sums, sum)
			}
		}
	}
	return sums
}

// partsRead lists the parts for which a node reads something that belongs to no other: the part, or an input of it.
func partsRead(n *gorgonia.Node, parts []part) (read []part) {
	for _, operand := range bridge.Children(n) {
		users := slices.DeleteFunc(slices.Clone(parts), func(p part) bool {
			return p.Node != operand && !slices.Contains(bridge.Children(p.Node), operand)
		})
		if len(users) == 1 && !slices.Contains(read, users[0]) {
			read = append(read, users[0])
		}
	}
	return read
}

// withOwnSlices has the merged slices that a node reads hold that node's elements, until restore is called.
func (g *Graph) withOwnSlices(n *gorgonia.Node) (restore func()) {
	kept := map[*gorgonia.Node]*result{}
	for _, r := range g.reslices[n] {
		if whole := g.Dense(r.of); whole != nil && kept[r.slice] == nil {
			kept[r.slice] = g.results[r.slice]
			g.results[r.slice] = &result{dense: whole.Slice(r.axis, r.from, r.length, 1).Reshape(r.slice.Shape()...)}
		}
	}
	return func() { maps.Copy(g.results, kept) }
}
