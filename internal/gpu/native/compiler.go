//go:build linux && cgo

package native

// #include <stdlib.h>
// #include "functions.h"
import "C"

import (
	"strings"
	"unsafe"

	"github.com/pkg/errors"
)

// Compiler is hiprtc or NVRTC.
type Compiler struct {
	CreateProgram, CompileProgram, DestroyProgram Function
	CodeSize, Code, LogSize, Log                  Function
}

// Compile returns the program's code object, or an error with the compiler's log.
func (c *Compiler) Compile(program string, options ...string) (code []byte, err error) {
	var texts []*C.char
	for _, text := range append([]string{program, "kernel.cu"}, options...) {
		texts = append(texts, C.CString(text))
		defer C.free(unsafe.Pointer(texts[len(texts)-1]))
	}
	Shielded(func() { code, err = c.compile(texts[0], texts[1], texts[2:]) })
	return code, err
}

func (c *Compiler) compile(source, name *C.char, options []*C.char) ([]byte, error) {
	var program C.handle
	if status := C.call_CreateProgram(c.CreateProgram.Address, &program, source, name, 0, nil, nil); status != 0 {
		return nil, compilerError(c.CreateProgram, status)
	}
	defer C.call_DestroyProgram(c.DestroyProgram.Address, &program)
	status := C.call_CompileProgram(c.CompileProgram.Address, program, C.int(len(options)), unsafe.SliceData(options))
	if status != 0 {
		log, _ := output(program, c.LogSize, c.Log) // the status is reported even if there is no log
		text := strings.Trim(string(log), "\x00\n")
		return nil, errors.Errorf("%v:\n%s", compilerError(c.CompileProgram, status), text)
	}
	return output(program, c.CodeSize, c.Code)
}

func output(program C.handle, size, fetch Function) ([]byte, error) {
	var bytes C.size_t
	if status := C.call_OutputSize(size.Address, program, &bytes); status != 0 {
		return nil, compilerError(size, status)
	}
	// The extra byte is for a terminator, which the size may leave out.
	into := make([]byte, bytes+1)
	if status := C.call_Output(fetch.Address, program, (*C.char)(unsafe.Pointer(&into[0]))); status != 0 {
		return nil, compilerError(fetch, status)
	}
	return into[:bytes], nil
}

func compilerError(f Function, status C.int) error {
	return errors.Errorf("%s failed with status %d", f.Name, status)
}
