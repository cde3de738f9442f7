package main

import "slices"

var elementParameters = slices.Concat(
	parameters("*T", "dst", "src", "other"),
	parameters("*uint64", "mask"),
	parameters("*byte", "weights"),
	parameters("int", "groups"),
	parameters("T", "set", "unset"),
)

// The registers that an elementKernel sees.
const (
	elementDst gpr = iota
	elementSrc
	elementOther
	elementMask
	elementGroups
	elementSpare
)

const (
	elementSet vector = iota
	elementUnset
	elementValue
	elementScaled
	elementGroup   // and the next three
	elementWeights = elementGroup + 4
)

// elementKernel works on a tensor and its mask, one group at a time.
type elementKernel struct {
	name                string
	loadsMask, setsMask bool
	// compute handles the vector at an offset, whose bits are or will be in mask.
	compute func(m layerMachine, bytes int, mask vector)
}

var elementKernels = []elementKernel{
	{name: "add", compute: func(m layerMachine, bytes int, spare vector) {
		m.loadVector(elementValue, at(elementSrc, bytes))
		m.loadVector(spare, at(elementOther, bytes))
		m.add(elementValue, elementValue, spare)
		m.storeVector(at(elementDst, bytes), elementValue)
	}},
	{name: "rectify", setsMask: true, compute: func(m layerMachine, bytes int, mask vector) {
		m.loadVector(elementValue, at(elementSrc, bytes))
		m.zero(mask)
		m.isLess(mask, elementValue, mask)
		m.multiply(elementScaled, elementValue, elementSet)
		m.insert(elementValue, elementScaled, mask)
		m.storeVector(at(elementDst, bytes), elementValue)
	}},
	{name: "signs", setsMask: true, compute: func(m layerMachine, bytes int, mask vector) {
		m.loadVector(mask, at(elementSrc, bytes))
	}},
	{name: "choose", loadsMask: true, compute: func(m layerMachine, bytes int, mask vector) {
		m.loadVector(elementValue, at(elementSrc, bytes))
		m.move(elementScaled, elementUnset)
		m.insert(elementScaled, elementSet, mask)
		m.multiply(elementValue, elementValue, elementScaled)
		m.storeVector(at(elementDst, bytes), elementValue)
	}},
}

func (k elementKernel) emit(m layerMachine) {
	t := m.target()
	tensors := []gpr{elementDst, elementSrc, elementOther}
	for i, r := range append(tensors, elementMask) {
		m.load(r, argument(elementParameters[i].name))
	}
	m.broadcast(elementSet, argument("set"))
	m.broadcast(elementUnset, argument("unset"))
	m.load(elementSpare, argument("weights"))
	m.loadWeights(elementWeights, elementSpare)
	repeat(m, elementGroups, "groups", func() {
		if k.loadsMask {
			m.loadBits(elementGroup, elementMask, elementWeights)
		}
		for i := range t.groupVectors() {
			k.compute(m, i*t.vectorBytes, elementGroup+vector(i))
		}
		if k.setsMask {
			m.storeSigns(elementMask, elementGroup, elementWeights, elementSpare)
		}
		for _, r := range tensors {
			advance(m, r, t.groupVectors()*t.vectorBytes)
		}
		advance(m, elementMask, t.groupVectors()*t.lanes()/8)
	})
}
