package main

// insert copies the lanes of src in which the mask is all ones.
func (n *neon) insert(dst, src, mask vector) { n.three("VBIT", 1, dst, src, mask) }

func (n *neon) keepGreater(best, place, v, vPlace, spare vector) {
	n.encode("VFCMEQ", 0x4e20e400, spare, best, best)
	n.encode("VFCMGE", 0x6e20e400, spare+1, best, v)
	// Wherever best is at least v it is no NaN, so this takes those lanes away.
	n.three("VEOR", 1, spare, spare, spare+1)
	n.insert(best, v, spare)
	n.insert(place, vPlace, spare)
}

func (n *neon) storePlaces(dst gpr, v, _ vector, _ gpr) {
	for size := n.t.size; size > placeBytes; size /= 2 {
		n.emit("VUZP1 V%d.H8, V%[1]d.H8, V%[1]d.H8", v)
	}
	n.emit("%s F%d, (R%d)", map[int]string{4: "FMOVD", 8: "FMOVS"}[n.t.size], v, dst)
}

func (n scalarNEON) storePlaces(dst gpr, v, _ vector, _ gpr) { n.emit("VST1 V%d.H[0], (R%d)", v, dst) }
