package simulator

import (
	"fmt"
	"strings"
	"unsafe"
)

func init() {
	globalSizes := map[string]int{
		"dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16, "ushort": 2, "short": 2, "ubyte": 1, "byte": 1,
	}
	for suffix, size := range globalSizes {
		load := func(w *wave, i *instruction, lane int, at []byte) { w.fetch(i.operands[0], 0, lane, at) }
		store := func(data int) visitor {
			return func(w *wave, i *instruction, lane int, at []byte) { w.store(at, i.operands[data], 0, lane) }
		}
		define(fmt.Sprintf("global_load_%s, flat_load_%[1]s", suffix), global(1, size, load))
		define(fmt.Sprintf("global_store_%s, flat_store_%[1]s", suffix), global(0, size, store(1)))
		// The compiler uses buffer instructions only for scratch memory, on gfx90a.
		define(fmt.Sprintf("scratch_load_%s, buffer_load_%[1]s", suffix), scratch(1, size, load))
		define("scratch_store_"+suffix, scratch(0, size, store(1)))
		define("buffer_store_"+suffix, scratch(1, size, store(0)))
	}
	define("global_atomic_add, flat_atomic_add", atomic(add[uint32]))
	define("global_atomic_add_f32, flat_atomic_add_f32", atomic(add[float32]))
	define("global_atomic_add_f64, flat_atomic_add_f64", atomic(add[float64]))
	define("global_atomic_cmpswap, flat_atomic_cmpswap", atomic(compareAndSwap[uint32]))
	define("global_atomic_cmpswap_x2, flat_atomic_cmpswap_x2", atomic(compareAndSwap[uint64]))

	const scalarLoads = "s_load_dword, s_load_dwordx2, s_load_dwordx4, s_load_dwordx8, s_load_dwordx16"
	define(scalarLoads, func(w *wave, i *instruction) {
		offset := int64(read[int32](w, i.operands[2], 0)) + i.number("offset")
		w.fetch(i.operands[0], 0, 0, w.global(read[uint64](w, i.operands[1], 0)+uint64(offset), 4*i.operands[0].count))
	})

	ldsSizes := map[string]int{"b8": 1, "u8": 1, "b16": 2, "u16": 2, "b32": 4, "b64": 8, "b96": 12, "b128": 16}
	for suffix, size := range ldsSizes {
		for form, scale := range map[string]int{"": 1, "2": size, "2st64": 64 * size} {
			define("ds_read"+form+"_"+suffix, readLDS(size, scale))
			define("ds_write"+form+"_"+suffix, writeLDS(size, scale))
		}
	}
	define("ds_write_b16_d16_hi", func(w *wave, i *instruction) {
		for lane := range w.active(i) {
			upper := read[uint32](w, i.operands[1], lane) >> 16
			address := read[uint32](w, i.operands[0], lane) + uint32(i.number("offset"))
			copy(w.local(address, 2), []byte{byte(upper), byte(upper >> 8)})
		}
	})
	define("ds_bpermute_b32", func(w *wave, i *instruction) {
		values, active := w.vectors[i.operands[2].index], w.pair(execMask)
		for lane := range w.active(i) {
			from := (read[uint32](w, i.operands[1], lane) + uint32(i.number("offset"))) / 4 % lanes
			write(w, i.operands[0], lane, values[from]*uint32(active>>from&1))
		}
	})
}

type visitor func(w *wave, i *instruction, lane int, at []byte)

// scratch is global for a lane's own memory.
func scratch(address, size int, visit visitor) meaning {
	return func(w *wave, i *instruction) {
		offset, bytes := uint32(i.number("offset")), w.program.note.ScratchBytes
		base := i.operands[len(i.operands)-1]
		if base.kind != unknown && i.name[0] == 'b' {
			offset += read[uint32](w, base, 0) / lanes
		} else if base.kind != unknown {
			offset += read[uint32](w, base, 0)
		}
		for lane := range w.active(i) {
			at := offset
			if i.operands[address].kind == vector {
				at += read[uint32](w, i.operands[address], lane)
			}
			visit(w, i, lane, block{data: w.scratch[lane*bytes:][:bytes]}.at(uint64(at), size))
		}
	}
}

// global visits the memory of each active lane, given which operand has its address.
func global(address, size int, visit visitor) meaning {
	return func(w *wave, i *instruction) {
		offset, base := uint64(i.number("offset")), i.operands[len(i.operands)-1]
		for lane := range w.active(i) {
			at := w.readBits(i.operands[address], lane, 4*i.operands[address].count) + offset
			if base.kind == scalar {
				at += w.pair(base.index)
			}
			visit(w, i, lane, w.global(at, size))
		}
	}
}

// atomic has the old value as an extra first operand when it is wanted.
func atomic[T number](update func(w *wave, data operand, lane int, old T) T) meaning {
	return func(w *wave, i *instruction) {
		address := len(i.operands) - 2
		if strings.HasPrefix(i.name, "global_") {
			address--
		}
		global(address, int(unsafe.Sizeof(T(0))), func(w *wave, i *instruction, lane int, at []byte) {
			value := (*T)(unsafe.Pointer(&at[0]))
			old := *value
			*value = update(w, *i.operands[address+1], lane, old)
			if address > 0 {
				write(w, i.operands[0], lane, old)
			}
		})(w, i)
	}
}

func add[T number](w *wave, data operand, lane int, old T) T { return old + read[T](w, &data, lane) }

func compareAndSwap[T number](w *wave, data operand, lane int, old T) T {
	replacement := read[T](w, &data, lane)
	data.index += data.count / 2
	if read[T](w, &data, lane) == old {
		return replacement
	}
	return old
}

// ldsOffsets returns the one or two places that an instruction adds to its address.
func (i *instruction) ldsOffsets(scale int) []uint32 {
	if scale == 1 {
		return []uint32{uint32(i.number("offset"))}
	}
	return []uint32{uint32(i.number("offset0")) * uint32(scale), uint32(i.number("offset1")) * uint32(scale)}
}

func readLDS(size, scale int) meaning {
	return func(w *wave, i *instruction) {
		offsets := i.ldsOffsets(scale)
		for lane := range w.active(i) {
			address := read[uint32](w, i.operands[1], lane)
			for n, offset := range offsets {
				w.fetch(i.operands[0], n*size/4, lane, w.local(address+offset, size))
			}
		}
	}
}

func writeLDS(size, scale int) meaning {
	return func(w *wave, i *instruction) {
		offsets := i.ldsOffsets(scale)
		for lane := range w.active(i) {
			for n, offset := range offsets {
				w.store(w.local(read[uint32](w, i.operands[0], lane)+offset, size), i.operands[1+n], 0, lane)
			}
		}
	}
}
