package main

import (
	"fmt"
	"math/bits"
	"slices"
)

var poolParameters = slices.Concat(
	parameters("*T", "dst", "src"),
	parameters("*uint16", "places"),
	parameters("*int", "firstTap", "lastTap"),
	parameters("int", "planes", "rows", "width", "dstPlane", "dstRow", "srcPlane", "srcRow"),
)

const placeBytes = 2

// emitMaxPool writes the kernel of simd.MaxPool for windows that are a step apart
// along a row. It loads whole vectors even in a tail.
func emitMaxPool(m poolMachine, step int) {
	const (
		dst gpr = iota
		src
		places
		dstPlane // bytes from the start, as are the next three
		dstRow
		srcPlane
		srcRow
		planes
		rows
		left
		tail
		tap
		offset
		spare
	)
	const (
		best vector = iota
		bestPlace
		value
		place
		spareVector
	)
	t := m.target()
	loadTap := func(value, place vector) {
		m.loadOffset(offset, at(tap, 0))
		m.loadVector(value, indexed(src, offset))
		if step == 2 {
			m.loadVector(spareVector, indexed(src, offset).plus(t.vectorBytes))
			m.evenLanes(value, spareVector)
		}
		m.broadcast(place, at(tap, wordBytes))
	}
	copies := 0
	body := func(memory poolMover) {
		copies++
		next, check := fmt.Sprint("next_tap", copies), fmt.Sprint("check_tap", copies)
		m.load(tap, argument("firstTap"))
		loadTap(best, bestPlace)
		m.jump(check)
		m.label(next)
		advance(m, tap, pairBytes)
		loadTap(value, place)
		m.keepGreater(best, bestPlace, value, place, spareVector)
		m.label(check)
		m.jumpIfBelow(tap, argument("lastTap"), next)
		memory.storeVector(at(dst, 0), best)
		memory.storePlaces(places, bestPlace, spareVector, tail)
	}

	row := sweep{"width", left, tail, spare}
	row.prepare(m)
	m.set(dstPlane, 0)
	m.set(srcPlane, 0)
	repeat(m, planes, "planes", func() {
		m.lea(dstRow, at(dstPlane, 0))
		m.lea(srcRow, at(srcPlane, 0))
		repeat(m, rows, "rows", func() {
			point(m, dst, "dst", dstRow)
			point(m, src, "src", srcRow)
			m.lea(places, at(dstRow, 0))
			m.shift(places, -bits.TrailingZeros(uint(t.size/placeBytes)))
			m.addFrom(places, argument("places"))
			row.emit(m, body, func(elements int) {
				advance(m, dst, elements*t.size)
				advance(m, src, elements*t.size*step)
				advance(m, places, elements*placeBytes)
			})
			stride(m, dstRow, "dstRow", spare)
			stride(m, srcRow, "srcRow", spare)
		})
		stride(m, dstPlane, "dstPlane", spare)
		stride(m, srcPlane, "srcPlane", spare)
	})
}
