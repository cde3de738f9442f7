package expression

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/expr"
)

// formsOf lists, for each opcode, the places in simd.Forms that have it.
var formsOf = func() (forms [simd.Opcodes][]int) {
	for i, form := range simd.Forms {
		forms[form.Op] = append(forms[form.Op], i)
	}
	return forms
}()

// commutes tells the opcodes whose first two operands may change places.
var commutes = [simd.Opcodes]bool{
	simd.OpAdd: true, simd.OpMul: true, simd.OpEqual: true, simd.OpAnd: true, simd.OpOr: true,
	simd.OpMulAdd: true, simd.OpMulThenAdd: true,
}

// section is a part of a program that runs the kernel's code.
type section int

const (
	body section = iota
	// tail does what is left of a row. It reads whole strips, and writes only that part.
	tail
	// carefulTail also reads only that part, for a row at the end of a buffer.
	carefulTail
)

// assembler turns a graph into steps. It keeps a value in the accumulator for as
// long as it can, and stores it in a temporary only if a later step needs it.
type assembler[T conv.Float] struct {
	*graph[T]
	pass        *pass[T]
	kernel      *kernel
	temporaries []int // their places in the table

	// These describe the section being assembled.
	section     section
	steps       []simd.Step
	accumulator value
	homes       []int // the place in the table that holds each value, or nowhere
	unread      []int // how many more times each value will be read
	free        []int // temporaries
	done        []bool
	finished    []bool // for each output
}

const nowhere = -1

// program joins the sections of a row.
func (a *assembler[T]) program(body, tail []simd.Step) simd.Program {
	a.steps = nil
	for i, out := range a.kernel.outputs {
		if o := a.pass.output(i); o.access == folded {
			op := map[bool]simd.Opcode{false: simd.OpFoldSum, true: simd.OpFoldMax}[out.reduction == expr.Greatest]
			a.emit(op, o.total, len(a.kernel.inputs)+i, a.divisor(out), a.constant(float64(o.identity)))
		}
	}
	a.emit(simd.OpNextRow)
	return simd.Program{
		Steps: slices.Concat(body, tail, a.steps), Tail: len(body), End: len(body) + len(tail), Functions: a.functions,
	}
}

// division returns the program that turns a row of sums into means, or nil if there are none.
func (a *assembler[T]) division() *simd.Program {
	a.steps = nil
	for i, out := range a.kernel.outputs {
		if a.pass.output(i).access == totalled && out.reduction == expr.Mean && a.kernel.count > 1 {
			totals := len(a.kernel.inputs) + i
			a.emitForm(formOf(simd.OpDiv, "MU"), [4]int{totals, a.divisor(out)}, 0)
			a.emit(simd.OpStore, 0, totals)
		}
	}
	if a.steps == nil {
		return nil
	}
	a.emit(simd.OpNextStrip)
	a.emit(simd.OpNextRow)
	return &simd.Program{Steps: a.steps, End: len(a.steps) - 1}
}

func (a *assembler[T]) divisor(out output) int {
	if out.reduction == expr.Mean {
		return a.constant(float64(a.kernel.count))
	}
	return a.constant(1)
}

// constant returns a number's place in the table.
func (a *assembler[T]) constant(x float64) int {
	v := a.number(x)
	return a.pass.constantPlace(a.nodes[v].index)
}

func (a *assembler[T]) assemble(s section) []simd.Step {
	a.section, a.steps, a.accumulator, a.free = s, nil, 0, slices.Clone(a.temporaries)
	a.unread, a.done, a.finished = a.uses(), make([]bool, len(a.nodes)), make([]bool, len(a.results))
	a.homes = make([]int, len(a.nodes))
	for v, n := range a.nodes {
		a.homes[v] = nowhere
		if a.unread[v] > 0 && n.kind != operatorNode {
			a.homes[v] = a.leafHome(n)
		}
	}
	if s == body {
		a.prefetch()
	}
	for i, v := range a.results {
		a.compute(a.factors[i])
		a.compute(v)
	}
	a.deliverRest()
	if s == body {
		a.emit(simd.OpNextStrip)
	}
	return a.steps
}

func (a *assembler[T]) prefetch() {
	var large []int
	for i, o := range a.pass.operands {
		if o.ahead > 0 {
			large = append(large, i)
		}
	}
	for some := range slices.Chunk(large, 4) {
		var places [4]int
		count := copy(places[:], some)
		a.emitForm(formOf(simd.OpPrefetch, "MMMM"[:count]), places, 0)
	}
}

// deliverRest serves the outputs that are copies of inputs, and those that had to wait for other values.
func (a *assembler[T]) deliverRest() {
	a.deliver(a.accumulator, false)
	for _, v := range a.results {
		a.deliver(v, false)
	}
	var copied []value
	for _, v := range a.results {
		if a.unread[v] > 0 && a.nodes[v].kind != operatorNode && !slices.Contains(copied, v) {
			copied = append(copied, v)
		}
	}
	// The first of those is read before anything is stored. The others might be overwritten by then.
	for i, v := range slices.Backward(copied) {
		if i == 0 {
			a.deliver(v, true)
		} else if !a.isUniform(v) || a.kernel.all() == 0 {
			a.fetch(v)
			a.homes[v] = nowhere
			a.save(v)
		}
	}
	a.deliver(a.accumulator, true)
	for _, v := range a.results {
		a.deliver(v, true)
	}
}

func (a *assembler[T]) leafHome(n node) int {
	switch {
	case n.kind == constantNode:
		return a.pass.constantPlace(n.index)
	case n.kind == scalarNode:
		return a.pass.scalarPlace(n.index)
	case n.kind == scratchNode:
		return a.temporary()
	case a.section == carefulTail && a.pass.operands[n.index].access == inPlace:
		copied := a.temporary()
		a.emit(simd.OpCopyPart, copied, n.index)
		return copied
	}
	return n.index
}

func (a *assembler[T]) temporary() int {
	if last := len(a.free) - 1; last >= 0 {
		place := a.free[last]
		a.free = a.free[:last]
		return place
	}
	a.temporaries = append(a.temporaries, a.pass.scratchPlace(a.pass.kernels.Strip()))
	return a.temporaries[len(a.temporaries)-1]
}

func formOf(op simd.Opcode, places string) int {
	return formsOf[op][slices.IndexFunc(formsOf[op], func(form int) bool { return simd.Forms[form].Places == places })]
}

func (a *assembler[T]) emitForm(form int, places [4]int, count int) {
	a.steps = a.pass.kernels.Append(a.steps, form, places, count)
}

// emit appends a step that has only one form.
func (a *assembler[T]) emit(op simd.Opcode, places ...int) {
	var operands [4]int
	copy(operands[:], places)
	a.emitForm(formsOf[op][0], operands, 0)
}

func (a *assembler[T]) isUniform(v value) bool {
	n := a.nodes[v]
	return a.isFixed(v) || n.kind == inputNode && a.pass.operands[n.index].access == broadcast
}

// compute emits the steps of a value, after those of its operands.
func (a *assembler[T]) compute(v value) {
	n := &a.nodes[v]
	if v == 0 || a.done[v] || n.kind != operatorNode {
		return
	}
	for _, arg := range n.operands() {
		a.compute(arg)
	}
	a.done[v] = true
	form, args := a.chooseForm(n)
	a.operate(form, args, n.index)
	if n.op == simd.OpCall {
		a.emitForm(formOf(simd.OpMove, "M"), [4]int{a.homes[args[0]]}, 0)
	}
	a.accumulator = v
	a.deliver(v, slices.Contains(a.results, v) && !a.mayOverwriteInput())
}

// chooseForm returns the form that needs the fewest loads and stores first, and the operands in its order.
func (a *assembler[T]) chooseForm(n *node) (best int, bestArgs [4]value) {
	least := math.MaxInt
	for _, form := range formsOf[n.op] {
		for _, args := range [2][4]value{n.args, {n.args[1], n.args[0], n.args[2]}} {
			if cost := a.formCost(simd.Forms[form].Places, args); cost < least {
				least, best, bestArgs = cost, form, args
			}
			if !commutes[n.op] {
				break
			}
		}
	}
	return best, bestArgs
}

func (a *assembler[T]) formCost(places string, args [4]value) (cost int) {
	var held value
	for i, place := range places {
		v := args[i]
		switch {
		case place == simd.Uniform && !a.isUniform(v), place == simd.InAccumulator && held != 0 && held != v:
			return math.MaxInt
		case place == simd.InAccumulator:
			held = v
		case place == simd.InMemory && a.isUniform(v):
			cost += 8
		case place == simd.InMemory && a.homes[v] == nowhere:
			cost += 2
		}
	}
	switch {
	case held == 0:
		cost++
	case held != a.accumulator:
		cost += 3
	}
	return cost
}

// operate emits a step that sets the accumulator, after putting its operands where its form wants them.
func (a *assembler[T]) operate(form int, args [4]value, count int) {
	var places [4]int
	var held value
	var spread []int // temporaries that hold uniform values as strips
	letters := simd.Forms[form].Places
	for i, place := range letters {
		v := args[i]
		if place == simd.InAccumulator {
			held = v
			continue
		}
		a.save(v)
		places[i] = a.homes[v]
		if place == simd.InMemory && a.isUniform(v) {
			a.fetch(v)
			places[i] = a.temporary()
			a.emit(simd.OpStore, 0, places[i])
			spread = append(spread, places[i])
		}
	}
	if held != 0 {
		a.fetch(held)
	}
	for _, v := range args[:len(letters)] {
		a.unread[v]--
	}
	a.save(a.accumulator)
	a.emitForm(form, places, count)
	a.free = append(a.free, spread...)
	for _, v := range args[:len(letters)] {
		a.release(v)
	}
}

// save stores a value that is only in the accumulator, if it will be read again.
func (a *assembler[T]) save(v value) {
	if v != 0 && a.unread[v] > 0 && a.homes[v] == nowhere {
		a.homes[v] = a.temporary()
		a.emit(simd.OpStore, 0, a.homes[v])
	}
}

// release frees the temporary of a value that will not be read again.
func (a *assembler[T]) release(v value) {
	if a.unread[v] == 0 && a.homes[v] != nowhere && a.nodes[v].kind == operatorNode {
		a.free, a.homes[v] = append(a.free, a.homes[v]), nowhere
	}
}

// fetch brings a value to the accumulator.
func (a *assembler[T]) fetch(v value) {
	if v == a.accumulator {
		return
	}
	a.save(a.accumulator)
	a.emitForm(formOf(simd.OpMove, map[bool]string{false: "M", true: "U"}[a.isUniform(v)]), [4]int{a.homes[v]}, 0)
	a.accumulator = v
}

// mayOverwriteInput reports whether an input is still to be read that an output could share memory with.
func (a *assembler[T]) mayOverwriteInput() bool {
	for v, n := range a.nodes {
		if n.kind == inputNode && a.unread[v] > 0 && a.kernel.inputs[n.index].varies() == a.kernel.all() &&
			a.pass.operands[n.index].access != staged {
			return true
		}
	}
	return false
}

// deliver gives a value to its outputs. Unless it may store, it serves only the reductions.
func (a *assembler[T]) deliver(v value, mayStore bool) {
	for i, out := range a.kernel.outputs {
		other := a.factors[i]
		if other == v {
			other = a.results[i]
		} else if a.results[i] != v {
			continue
		}
		if v == 0 || a.finished[i] || out.reduction == expr.None && !mayStore || !a.isComputed(other) {
			continue
		}
		a.finished[i] = true
		a.fetch(v)
		a.unread[v]--
		if out.reduction == expr.None {
			a.store(i)
		} else {
			a.reduce(i, other)
		}
		a.unread[other]--
		a.release(v)
		a.release(other)
	}
}

func (a *assembler[T]) isComputed(v value) bool {
	return v == 0 || a.done[v] || a.nodes[v].kind != operatorNode
}

// store writes the accumulator to an output.
func (a *assembler[T]) store(output int) {
	place := len(a.kernel.inputs) + output
	if a.section == body || a.pass.output(output).access == staged {
		a.emit(simd.OpStore, 0, place)
		return
	}
	whole := a.temporary()
	a.emit(simd.OpStore, 0, whole)
	a.emit(simd.OpCopyPart, place, whole)
	a.free = append(a.free, whole)
}

// reduce gives the accumulator to an output, times a factor if there is one.
func (a *assembler[T]) reduce(output int, factor value) {
	o, totals := a.pass.output(output), len(a.kernel.inputs)+output
	sum, dot, greatest := simd.OpSumAcross, simd.OpDotAcross, simd.OpMaxAcross
	if o.access == folded {
		totals, sum, dot, greatest = o.total, simd.OpSumAlong, simd.OpDotAlong, simd.OpMaxAlong
	}
	place := "M"
	if factor == a.accumulator {
		place = "A"
	}
	if o.access == folded && a.section != body {
		// The lanes past the end of the row must not count.
		a.save(a.accumulator)
		if factor != 0 {
			a.emitForm(formOf(simd.OpMul, "A"+place), [4]int{0, a.homes[factor]}, 0)
		}
		a.emitForm(formOf(simd.OpBlend, "MAU"), [4]int{a.pass.maskPlace, 0, a.constant(float64(o.identity))}, 0)
		a.accumulator, factor = 0, 0
	}
	switch {
	case factor != 0:
		a.emitForm(formOf(dot, "AM"+place), [4]int{0, totals, a.homes[factor]}, 0)
	case a.kernel.outputs[output].reduction == expr.Greatest:
		a.emit(greatest, 0, totals)
	default:
		a.emit(sum, 0, totals)
	}
}
