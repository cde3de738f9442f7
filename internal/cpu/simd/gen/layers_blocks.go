package main

import "slices"

var (
	blockTensors = []string{"dst", "u", "v"}
	blockTerms   = []string{"a", "b", "c", "d"}

	blockParameters = slices.Concat(
		parameters("*T", slices.Concat(blockTensors, blockTerms)...),
		parameters("int", "examples", "channels", "width", "exampleStride", "channelStride"),
	)
)

// The registers that a blockKernel sees.
const (
	blockDst gpr = iota
	blockU
	blockV
	blockTerm // and one for each further term
	blockFree = blockTerm + 4
)

const (
	termA vector = iota
	termB
	termC
	termD
	blockValue
	blockOther
)

// blockKernel computes one vector from the tensors and from its channels' terms.
type blockKernel struct {
	name    string
	tensors []gpr
	terms   int
	// sums makes the last two terms running sums, which are stored back. Over planes,
	// each channel has a whole vector of each.
	sums    bool
	compute func(m machine, memory layerMover)
}

var blockKernels = []blockKernel{
	{name: "fill", tensors: []gpr{blockDst}, terms: 1, compute: func(_ machine, memory layerMover) {
		memory.storeVector(at(blockDst, 0), termA)
	}},
	{name: "affine", tensors: []gpr{blockDst, blockU}, terms: 3, compute: func(m machine, memory layerMover) {
		memory.loadVector(blockOther, at(blockU, 0))
		m.subtract(blockOther, blockOther, termA)
		m.move(blockValue, termC)
		m.multiplyAdd(blockValue, blockOther, termB)
		memory.storeVector(at(blockDst, 0), blockValue)
	}},
	{name: "combine", tensors: []gpr{blockDst, blockU, blockV}, terms: 4, compute: func(m machine, memory layerMover) {
		loadCentred(m, memory)
		m.multiplyAdd(blockValue, blockOther, termC)
		m.multiply(blockValue, blockValue, termD)
		memory.storeVector(at(blockDst, 0), blockValue)
	}},
	{name: "correlate", tensors: []gpr{blockU, blockV}, terms: 4, sums: true,
		compute: func(m machine, memory layerMover) {
			loadCentred(m, memory)
			memory.trim(blockValue)
			m.add(termC, termC, blockValue)
			m.multiplyAdd(termD, blockValue, blockOther)
		}},
}

func loadCentred(m machine, memory mover) {
	memory.loadVector(blockValue, at(blockU, 0))
	memory.loadVector(blockOther, at(blockV, 0))
	m.subtract(blockValue, blockValue, termA)
	m.subtract(blockOther, blockOther, termB)
}

func (k blockKernel) isSum(term int) bool { return k.sums && term >= k.terms-2 }

func (k blockKernel) pointTensors(m machine, bytes gpr) {
	for _, r := range k.tensors {
		point(m, r, blockTensors[r], bytes)
	}
}

func (k blockKernel) stepTensors(m machine, elements int) {
	for _, r := range k.tensors {
		advance(m, r, elements*m.target().size)
	}
}

// eachTerm emits something for each term, given its vector and its pointer.
func (k blockKernel) eachTerm(emit func(term int, v vector, pointer gpr)) {
	for term := range k.terms {
		emit(term, termA+vector(term), blockTerm+gpr(term))
	}
}

func (k blockKernel) pointTerms(m machine) {
	k.eachTerm(func(term int, _ vector, pointer gpr) { m.load(pointer, argument(blockTerms[term])) })
}

// emitPlanes writes the kernel whose vectors run along a plane.
func (k blockKernel) emitPlanes(m layerMachine) {
	const (
		example gpr = blockFree + iota // bytes from the block's start
		channel
		examples
		channels
		left
		tail
		spare
	)
	t, plane := m.target(), sweep{"width", left, tail, spare}
	plane.prepare(m)
	m.set(example, 0)
	repeat(m, examples, "examples", func() {
		m.lea(channel, at(example, 0))
		k.pointTerms(m)
		repeat(m, channels, "channels", func() {
			k.pointTensors(m, channel)
			k.eachTerm(func(term int, v vector, pointer gpr) {
				if k.isSum(term) {
					m.loadVector(v, at(pointer, 0))
				} else {
					m.broadcast(v, at(pointer, 0))
					advance(m, pointer, t.size)
				}
			})
			plane.emit(m, func(memory layerMover) { k.compute(m, memory) }, func(n int) { k.stepTensors(m, n) })
			k.eachTerm(func(term int, v vector, pointer gpr) {
				if k.isSum(term) {
					m.storeVector(at(pointer, 0), v)
					advance(m, pointer, t.vectorBytes)
				}
			})
			stride(m, channel, "channelStride", spare)
		})
		stride(m, example, "exampleStride", spare)
	})
}

// emitDense writes the kernel for planes of one element, whose vectors run across the channels.
func (k blockKernel) emitDense(m layerMachine) {
	const (
		example gpr = blockFree + iota
		examples
		left
		tail
		spare
	)
	body := func(memory layerMover) {
		k.eachTerm(func(_ int, v vector, pointer gpr) { memory.loadVector(v, at(pointer, 0)) })
		k.compute(m, memory)
		k.eachTerm(func(term int, v vector, pointer gpr) {
			if k.isSum(term) {
				memory.storeVector(at(pointer, 0), v)
			}
		})
	}
	step := func(elements int) {
		k.stepTensors(m, elements)
		k.eachTerm(func(_ int, _ vector, pointer gpr) { advance(m, pointer, elements*m.target().size) })
	}
	row := sweep{"channels", left, tail, spare}
	row.prepare(m)
	m.set(example, 0)
	repeat(m, examples, "examples", func() {
		k.pointTerms(m)
		k.pointTensors(m, example)
		row.emit(m, body, step)
		stride(m, example, "exampleStride", spare)
	})
}
