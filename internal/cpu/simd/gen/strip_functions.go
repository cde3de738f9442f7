package main

import "fmt"

// hornerGroup returns how many vectors a polynomial works on at once: their sums are the first spares.
func (s step) hornerGroup() int { return s.target().vectors / 4 }

// hornerStart sets each sum of a group to a coefficient.
func (s step) hornerStart(coefficient address) {
	for i := range s.hornerGroup() {
		s.broadcast(s.spare(i), coefficient)
	}
}

// hornerTerm multiplies the sums by the accumulator's vectors from first on, and adds a coefficient.
func (s step) hornerTerm(first int, coefficient address) {
	c := s.spare(s.hornerGroup())
	s.broadcast(c, coefficient)
	for i := range s.hornerGroup() {
		s.fused(s.spare(i), in(s.spare(i)), in(vector(first+i)), in(c))
	}
}

// polynomial takes two or more coefficients.
func (s step) polynomial() {
	const cursor, left = freeRegister, freeRegister + 1
	t, coefficients := s.target(), s.pointer(1)
	for first := 0; first < t.stripVectors(); first += s.hornerGroup() {
		label := fmt.Sprint("next_term_", first)
		s.loadUint16(left, at(stepRegister, stepCount))
		advance(s, left, -1)
		s.lea(cursor, at(coefficients, 0))
		s.hornerStart(at(cursor, 0))
		s.label(label)
		advance(s, cursor, t.size)
		s.hornerTerm(first, at(cursor, 0))
		s.countDown(left, label)
		for i := range s.hornerGroup() {
			s.move(vector(first+i), s.spare(i))
		}
	}
	s.finish()
}

// scaleBy sets dst to x·2ⁿ. It takes two factors, since 2ⁿ may be out of range where the product is not.
func (s step) scaleBy(dst, x vector, rounded address) {
	t, half, rest := s.target(), s.spare(s.hornerGroup()), s.spare(s.hornerGroup()+1)
	s.loadVector(rest, rounded)
	s.shiftLanes(half, rest, t.size, -1)
	s.binary(minusBits, rest, in(rest), in(half))
	for _, factor := range []vector{half, rest} {
		s.shiftLanes(factor, factor, t.size, t.mantissaBits())
		s.multiply(dst, x, factor)
		x = dst
	}
}

func (s step) scale() {
	rounded := s.pointer(1)
	s.eachVector(func(v vector, bytes int) { s.scaleBy(v, v, at(rounded, bytes)) })
	s.finish()
}

// exponential is what the steps Exp and Sigmoid share. It writes x as n·ln 2 + r, and eʳ as a polynomial.
// It takes the whole strip through each of those stages in turn, so that their long chains overlap.
type exponential struct {
	step
	constants, saved gpr

	// bound sets x from the first two constants, which are in spares 0 and 1.
	bound func(x vector, bytes int)
	// encode prepares n + Rounder to be saved.
	encode func(dst, rounded vector) vector
	// result sets dst from the polynomial's value.
	result func(dst, polynomial vector, bytes int)
}

const expConstants = 6

// expTerms is simd.ExpTerms.
func (t target) expTerms() int { return map[int]int{4: 7, 8: 14}[t.size] }

func (e exponential) constant(i int) address { return at(e.constants, i*e.target().size) }

func (e exponential) emit() {
	t := e.target()
	log2e, rounder, ln2High, ln2Low, n := e.spare(2), e.spare(3), e.spare(4), e.spare(5), e.spare(6)
	for i := range expConstants {
		e.broadcast(e.spare(i), e.constant(i))
	}
	e.eachVector(func(x vector, bytes int) {
		e.bound(x, bytes)
		e.fused(n, in(x), in(log2e), in(rounder))
		e.storeVector(at(e.saved, bytes), e.encode(e.spare(7), n))
		e.subtract(n, n, rounder)
		e.multiplyAdd(x, n, ln2High)
		e.multiplyAdd(x, n, ln2Low)
	})
	for first := 0; first < t.stripVectors(); first += e.hornerGroup() {
		e.hornerStart(e.constant(expConstants))
		for term := 1; term < t.expTerms(); term++ {
			e.hornerTerm(first, e.constant(expConstants+term))
		}
		for i := range e.hornerGroup() {
			e.result(vector(first+i), e.spare(i), (first+i)*t.vectorBytes)
		}
	}
	e.finish()
}

func (s step) exp() {
	e := exponential{step: s, constants: s.pointer(1), saved: s.pointer(2)}
	e.bound = func(x vector, _ int) {
		s.binary(atLeastNumber, x, in(x), in(s.spare(0)))
		s.binary(atMostNumber, x, in(x), in(s.spare(1)))
	}
	e.encode = func(_, rounded vector) vector { return rounded }
	e.result = func(dst, polynomial vector, bytes int) { s.scaleBy(dst, polynomial, at(e.saved, bytes)) }
	e.emit()
}

// sigmoid works with exp(−|x|) and 1, both times a power of two that keeps the first from being subnormal.
func (s step) sigmoid() {
	t, operand := s.target(), s.pointer(0)
	e := exponential{step: s, constants: s.pointer(1), saved: s.pointer(2)}
	e.bound = func(x vector, bytes int) {
		s.binary(bitOr, x, in(s.spare(1)), from(at(operand, bytes)))
		s.binary(atLeastNumber, x, in(x), in(s.spare(0)))
	}
	e.encode = func(dst, rounded vector) vector {
		s.shiftLanes(dst, rounded, t.size, t.mantissaBits())
		return dst
	}
	one := s.spare(s.hornerGroup())
	e.result = func(dst, small vector, bytes int) {
		if small == s.spare(0) {
			s.broadcast(one, e.constant(expConstants+t.expTerms()))
		}
		s.binary(times, small, in(small), from(at(e.saved, bytes)))
		s.loadVector(dst, at(operand, bytes))
		s.blendNegative(dst, small, one)
		s.add(small, small, one)
		s.binary(over, dst, in(dst), in(small))
	}
	e.emit()
}
