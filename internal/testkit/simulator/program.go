package simulator

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os/exec"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/gpu/hsaco"
	"github.com/pkg/errors"
)

// program is a kernel of a loaded code object.
type program struct {
	note       hsaco.Kernel
	descriptor descriptor
	text       uint64         // the address of the first instruction
	code       []*instruction // by word from there
}

// descriptor is the kernel descriptor of LLVM's AMDGPU guide.
type descriptor struct {
	_           [16]byte
	EntryOffset int64
	_           [28]byte
	Resources2  uint32
	Properties  uint16
	Preload     uint16
}

func load(code []byte, name, objdump string, m *memory) (p *program, err error) {
	p = &program{}
	if p.note, err = hsaco.Find(code, name); err != nil {
		return nil, err
	}
	image, at, err := imageOf(code, p.note.Symbol)
	if err != nil {
		return nil, err
	}
	if _, err := binary.Decode(image[at:], binary.LittleEndian, &p.descriptor); err != nil {
		return nil, errors.WithStack(err)
	}
	if p.descriptor.Preload != 0 || p.note.WaveSize != lanes {
		return nil, errors.Errorf("%s preloads its arguments or has waves of 32, and neither is simulated",
			p.note.Symbol)
	}
	disassemble := exec.Command(objdump, "--disassemble-symbols="+name, "-")
	disassemble.Stdin = bytes.NewReader(code)
	listing, err := disassemble.Output()
	if err != nil {
		return nil, errors.Wrap(err, objdump)
	}

	entry := at + uint64(p.descriptor.EntryOffset)
	p.text, p.code = m.add(image)+entry, make([]*instruction, (uint64(len(image))-entry)/4)
	decoder := newDecoder()
	for line := range strings.Lines(string(listing)) {
		if i, ok := parseLine(line); ok && i.address >= entry {
			i.run = decoder.meaning(i, image[i.address:])
			p.code[(i.address-entry)/4] = i
		}
	}
	return p, nil
}

// imageOf lays a code object out as a loader would, and finds a symbol in it.
func imageOf(code []byte, symbol string) (image []byte, at uint64, err error) {
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, 0, errors.WithStack(err)
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			image = append(image, make([]byte, int(segment.Vaddr+segment.Memsz)-len(image))...)
			copy(image[segment.Vaddr:], code[segment.Off:][:segment.Filesz])
		}
	}
	symbols, err := file.DynamicSymbols()
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == symbol })
	if i < 0 {
		return nil, 0, errors.Errorf("found no symbol %s: %v", symbol, err)
	}
	return image, symbols[i].Value, nil
}
