// Package hsaco reads what a kernel needs of an AMD GPU from its code object.
package hsaco

import (
	"bytes"
	"debug/elf"
	"encoding/binary"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
	"github.com/vmihailenco/msgpack/v5"
)

// Kernel is the compiler's note on a kernel.
type Kernel struct {
	Symbol       string `msgpack:".symbol"` // of its descriptor
	VGPRs        int    `msgpack:".vgpr_count"`
	SGPRs        int    `msgpack:".sgpr_count"`
	VGPRSpills   int    `msgpack:".vgpr_spill_count"`
	SGPRSpills   int    `msgpack:".sgpr_spill_count"`
	ScratchBytes int    `msgpack:".private_segment_fixed_size"` // of a thread
	LDSBytes     int    `msgpack:".group_segment_fixed_size"`   // without the dynamic
	WaveSize     int    `msgpack:".wavefront_size"`
	MaxThreads   int    `msgpack:".max_flat_workgroup_size"`
	ArgsBytes    int    `msgpack:".kernarg_segment_size"`
	Args         []Arg  `msgpack:".args"`
}

// Arg is a part of a kernel's argument segment: its parameter, or what the runtime adds.
type Arg struct {
	Kind   string `msgpack:".value_kind"`
	Offset int    `msgpack:".offset"`
	Size   int    `msgpack:".size"`
}

// Read returns the note on a code object's one kernel.
func Read(code []byte) (Kernel, error) {
	kernels, err := readAll(code)
	if err != nil {
		return Kernel{}, err
	}
	if len(kernels) != 1 {
		return Kernel{}, errors.Errorf("a code object has %d kernels: want one", len(kernels))
	}
	return kernels[0], nil
}

// Find returns the note on the kernel with the given entry, in a code object that may have several.
func Find(code []byte, entry string) (Kernel, error) {
	kernels, err := readAll(code)
	if err != nil {
		return Kernel{}, err
	}
	for _, k := range kernels {
		if k.Symbol == entry+".kd" {
			return k, nil
		}
	}
	return Kernel{}, errors.Errorf("a code object has no kernel %s", entry)
}

func readAll(code []byte) ([]Kernel, error) {
	note, err := metadataNote(code)
	if err != nil {
		return nil, errors.Wrap(err, "reading a code object")
	}
	var metadata struct {
		Kernels []Kernel `msgpack:"amdhsa.kernels"`
	}
	err = msgpack.Unmarshal(note, &metadata)
	return metadata.Kernels, errors.Wrap(err, "reading a code object's metadata")
}

func metadataNote(code []byte) ([]byte, error) {
	const metadataType = 32 // NT_AMDGPU_METADATA
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, err
	}
	section := file.Section(".note")
	if file.Machine != elf.EM_AMDGPU || section == nil {
		return nil, errors.Errorf("it is for %v, or has no notes", file.Machine)
	}
	notes, err := section.Data()
	for err == nil {
		var header struct{ NameSize, Size, Type uint32 }
		n, err := binary.Decode(notes, binary.LittleEndian, &header)
		start := n + conv.RoundUp(int(header.NameSize), 4)
		end := start + conv.RoundUp(int(header.Size), 4)
		if err != nil || end > len(notes) {
			return nil, errors.New("it has no metadata note")
		}
		if header.Type == metadataType {
			return notes[start:end], nil
		}
		notes = notes[end:]
	}
	return nil, err
}
