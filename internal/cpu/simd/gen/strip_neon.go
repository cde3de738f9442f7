package main

// register loads a source, if it must, into a register counted back from the last.
func (n *neon) register(s source, i int) vector { return toRegister(n, s, n.t.fromLast(i)) }

type neonEncoding struct {
	name   string
	opcode uint32
}

// neonEncodings has the operations that Go's assembler lacks.
var neonEncodings = map[operation]neonEncoding{
	plus: {"VFADD", 0x4e20d400}, minus: {"VFSUB", 0x4ea0d400},
	times: {"VFMUL", 0x6e20dc00}, over: {"VFDIV", 0x6e20fc00},
	greatest: {"VFMAX", 0x4e20f400}, atLeastNumber: {"VFMAX", 0x4e20f400},
	least: {"VFMIN", 0x4ea0f400}, atMostNumber: {"VFMIN", 0x4ea0f400},
	below: {"VFCMGT", 0x6ea0e400}, notAbove: {"VFCMGE", 0x6e20e400}, same: {"VFCMEQ", 0x4e20e400},
	squareRoot: {"VFSQRT", 0x6ea1f800}, roundDown: {"VFRINTM", 0x4e219800}, roundUp: {"VFRINTP", 0x4ea18800},
	fromInteger: {"VSCVTF", 0x4e21d800},
}

func (n *neon) unary(op operation, dst vector, a source) {
	n.encode(neonEncodings[op].name, neonEncodings[op].opcode, dst, n.register(a, 0), 0)
}

func (n *neon) binary(op operation, dst vector, left, right source) {
	a, b := n.register(left, 0), n.register(right, 1)
	switch op {
	case bitAnd, bitOr, bitXor:
		n.three(map[operation]string{bitAnd: "VAND", bitOr: "VORR", bitXor: "VEOR"}[op], 1, dst, a, b)
	case plusBits:
		n.three("VADD", n.t.size, dst, a, b)
	case minusBits:
		n.three("VSUB", n.t.size, dst, a, b)
	case plusWords:
		n.three("VADD", 4, dst, a, b)
	case timesWords:
		n.emit("WORD $%#08x // VMUL %s, %s, %s", 0x4ea09c00|uint32(b<<16|a<<5|dst),
			lanesOf(b, 4), lanesOf(a, 4), lanesOf(dst, 4))
	case below, notAbove:
		n.encode(neonEncodings[op].name, neonEncodings[op].opcode, dst, b, a)
	default:
		n.encode(neonEncodings[op].name, neonEncodings[op].opcode, dst, a, b)
	}
}

func (n *neon) fused(dst vector, a, b, c source) {
	sum := dst
	if a.is(dst) || b.is(dst) {
		sum = n.t.fromLast(2)
	}
	copyTo(n, sum, c)
	n.multiplyAdd(sum, n.register(a, 0), n.register(b, 1))
	copyTo(n, dst, in(sum))
}

func (n *neon) blend(dst vector, mask, a, b source) {
	switch {
	case b.is(dst):
		n.three("VBIT", 1, dst, n.register(a, 0), n.register(mask, 1))
	case a.is(dst):
		n.three("VBIF", 1, dst, n.register(b, 0), n.register(mask, 1))
	default:
		copyTo(n, dst, mask)
		n.three("VBSL", 1, dst, n.register(a, 0), n.register(b, 1))
	}
}

func (n *neon) blendBelow(dst vector, x, y, a, b source, spare vector) {
	n.binary(below, spare, x, y)
	n.blend(dst, in(spare), a, b)
}

func (n *neon) shiftLanes(dst, src vector, bytes, bits int) {
	opcode := map[bool]string{false: "VSHL", true: "VUSHR"}[bits < 0]
	n.emit("%s $%d, %s, %s", opcode, max(bits, -bits), lanesOf(src, bytes), lanesOf(dst, bytes))
}

func (n *neon) exchange(dst, src vector, bytes int) {
	n.emit("VEXT $%d, %s, %[2]s, %s", bytes, lanesOf(src, 1), lanesOf(dst, 1))
}

func (n *neon) storeElement(dst address, src vector) { scalarNEON{n}.storeVector(dst, src) }

func (n *neon) blendNegative(x, a, b vector) {
	n.shiftLanes(x, x, n.t.size, 1-8*n.t.size)
	n.three("VCMTST", n.t.size, x, x, x)
	n.blend(x, in(x), in(a), in(b))
}

func (n *neon) loadUint16(dst gpr, src address)     { n.emit("MOVHU %s, R%d", n.mem(src), dst) }
func (n *neon) andRegister(dst, src gpr)            { n.emit("AND R%d, R%d", src, dst) }
func (n *neon) prefetchNear(src address)            { n.emit("PRFM (R%d), PLDL1KEEP", n.pointer(src)) }
func (n *neon) jumpTo(r gpr)                        { n.emit("B (R%d)", r) }
func (n *neon) routineAddress(dst gpr, name string) { n.emit("MOVD $·%s(SB), R%d", name, dst) }
