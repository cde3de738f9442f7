package main

func (n *neon) isLess(dst, a, b vector)       { n.encode("VFCMGT", 0x6ea0e400, dst, b, a) }
func (n *neon) insert(dst, src, mask vector)  { n.three("VBIT", 1, dst, src, mask) }
func (n *neon) loadWeights(w vector, src gpr) { loadGroup(n, w, src) }

func (n *neon) keepGreater(best, place, v, vPlace, spare vector) {
	n.encode("VFCMEQ", 0x4e20e400, spare, best, best)
	n.encode("VFCMGE", 0x6e20e400, spare+1, best, v)
	// Wherever best is at least v it is no NaN, so this takes those lanes away.
	n.three("VEOR", 1, spare, spare, spare+1)
	n.insert(best, v, spare)
	n.insert(place, vPlace, spare)
}

func (n *neon) loadBits(group vector, src gpr, weights vector) {
	n.emit("VLD1R (R%d), [%s]", src, lanesOf(group, 1))
	for i := vector(n.t.groupVectors()) - 1; i >= 0; i-- {
		n.three("VCMTST", n.t.size, group+i, group, weights+i)
	}
}

func (n *neon) storeSigns(dst gpr, group, weights vector, _ gpr) {
	for i := range vector(n.t.groupVectors()) {
		v := group + i
		n.emit("VUSHR $%d, %s, %[2]s", 8*n.t.size-1, n.v(v))
		n.three("VCMTST", n.t.size, v, v, v)
		n.three("VAND", 1, v, v, weights+i)
		if i > 0 {
			n.three("VORR", 1, group, group, v)
		}
	}
	n.emit("VADDV %s, V%d", lanesOf(group, 4), group)
	n.emit("VST1 V%d.B[0], (R%d)", group, dst)
}

func (n *neon) trim(vector) {}

// trim relies on a scalar move clearing the other lanes.
func (n scalarNEON) trim(v vector) { n.emit("%s F%d, F%[2]d", n.opcode(), v) }

func (n *neon) storePlaces(dst gpr, v, _ vector, _ gpr) {
	for size := n.t.size; size > placeBytes; size /= 2 {
		n.emit("VUZP1 V%d.H8, V%[1]d.H8, V%[1]d.H8", v)
	}
	n.emit("%s F%d, (R%d)", map[int]string{4: "FMOVD", 8: "FMOVS"}[n.t.size], v, dst)
}

func (n scalarNEON) storePlaces(dst gpr, v, _ vector, _ gpr) { n.emit("VST1 V%d.H[0], (R%d)", v, dst) }
