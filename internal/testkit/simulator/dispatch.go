package simulator

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
)

// dispatch does the work of the HIP runtime and the GPU's dispatcher for one launch.
func (p *program) dispatch(m *memory, grid [3]int, threads, sharedBytes int, args []byte) {
	if threads > p.note.MaxThreads || len(args) != p.note.Args[0].Size {
		panic(fmt.Sprintf("%d threads and %d bytes of arguments do not suit %+v", threads, len(args), p.note))
	}
	block := [3]int{threads, 1, 1}
	segment, packet := m.add(p.argumentSegment(grid, block, sharedBytes, args)), m.add(dispatchPacket(grid, block))
	defer m.remove(segment)
	defer m.remove(packet)

	waves := make([]*wave, conv.CeilDiv(threads, lanes))
	for i := range waves {
		waves[i] = newWave(p, m)
	}
	for n := range grid[0] * grid[1] * grid[2] {
		lds := poisoned(p.note.LDSBytes + sharedBytes)
		for i, w := range waves {
			w.start(lds, i*lanes, min(lanes, threads-i*lanes))
			group := [3]int{n % grid[0], n / grid[0] % grid[1], n / grid[0] / grid[1]}
			p.descriptor.initialise(w, packet, segment, group)
		}
		// A wave gets to the barrier before the next starts, and the order changes from
		// block to block. So a missing barrier reads stale or poisoned memory.
		running := slices.Clone(waves)
		if n%2 == 1 {
			slices.Reverse(running)
		}
		for len(running) > 0 {
			running = slices.DeleteFunc(running, (*wave).runToBarrier)
		}
	}
}

// argumentSegment follows the parameter with the hidden arguments that the kernel asks for.
func (p *program) argumentSegment(grid, block [3]int, sharedBytes int, args []byte) []byte {
	// Wide scalar loads may run past the last argument.
	segment := make([]byte, conv.RoundUp(p.note.ArgsBytes, 64))
	copy(segment, args)
	for _, arg := range p.note.Args[1:] {
		var value int
		axis := int(arg.Kind[len(arg.Kind)-1] - 'x')
		switch {
		case strings.HasPrefix(arg.Kind, "hidden_block_count_"):
			value = grid[axis]
		case strings.HasPrefix(arg.Kind, "hidden_group_size_"):
			value = block[axis]
		case arg.Kind == "hidden_grid_dims":
			value = len(grid)
		case arg.Kind == "hidden_dynamic_lds_size":
			value = sharedBytes
		}
		copy(segment[arg.Offset:][:arg.Size], binary.LittleEndian.AppendUint64(nil, uint64(value)))
	}
	return segment
}

// dispatchPacket holds the sizes of an hsa_kernel_dispatch_packet_t.
func dispatchPacket(grid, block [3]int) []byte {
	packet := make([]byte, 64)
	for axis := range grid {
		binary.LittleEndian.PutUint16(packet[4+2*axis:], uint16(block[axis]))
		binary.LittleEndian.PutUint32(packet[12+4*axis:], uint32(grid[axis]*block[axis]))
	}
	return packet
}

// initialise fills the scalar registers that the descriptor asks for.
func (d descriptor) initialise(w *wave, packet, segment uint64, blockIndex [3]int) {
	next := 0
	// In order: the scratch buffer, the packet, the queue and the arguments.
	for bit, user := range []struct {
		value     uint64
		registers int
	}{{0, 4}, {packet, 2}, {0, 2}, {segment, 2}} {
		if d.Properties>>bit&1 != 0 {
			w.setPair(next, user.value)
			next += user.registers
		}
	}
	next = int(d.Resources2 >> 1 & 31)
	for axis, index := range blockIndex {
		if d.Resources2>>(7+axis)&1 != 0 {
			w.scalars[next] = uint32(index)
			next++
		}
	}
}
