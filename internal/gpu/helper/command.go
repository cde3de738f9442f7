//go:build linux && cgo

package helper

// #cgo LDFLAGS: -ldl
// #include <sys/auxv.h>
// #include "serve.h"
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"
)

// ownExecutable still opens the running file after that was deleted or replaced.
const ownExecutable = "/proc/self/exe"

// argumentCount is taken before the program can change os.Args.
var argumentCount = len(os.Args)

// command returns a command that runs this program's executable, with the socket as its first extra file.
// The caller closes the extra files. Unless the constructor is sure to be reached, it returns an error:
// otherwise the user's program, or another, would run.
func command(socket *os.File) (*exec.Cmd, error) {
	constructor := uint64(C.findconv_helper_constructor())
	if constructor == 0 {
		return nil, errors.New("findconv is in a shared library, or was linked without its constructor")
	}
	if C.getauxval(C.AT_SECURE) != 0 {
		return nil, errors.New("the program runs with raised privileges")
	}
	program, err := fileAt(constructor)
	if err != nil {
		return nil, err
	}
	executable, err := os.Readlink(ownExecutable)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	cmd := &exec.Cmd{Path: ownExecutable, Args: []string{"findconv-helper"}, ExtraFiles: []*os.File{socket}}
	if executable == program {
		return cmd, nil
	}
	if !strings.HasPrefix(filepath.Base(executable), "ld-") {
		return nil, errors.Errorf("%s is run by %s", program, executable)
	}
	return cmd, throughLoader(cmd, program, constructor)
}

// throughLoader completes the command of a program that was started as "ld.so OPTIONS PROGRAM ARGUMENTS".
// The loader is given the open file, since by then another could have the program's name.
func throughLoader(cmd *exec.Cmd, program string, constructor uint64) error {
	line, err := os.ReadFile("/proc/self/cmdline")
	if err != nil {
		return errors.WithStack(err)
	}
	words := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	if len(words) <= argumentCount {
		return errors.Errorf("the loader's options are not in the command line %q", words)
	}
	file, err := os.Open(program)
	if err != nil {
		return errors.WithStack(err)
	}
	// The kernel marks the name of a mapped file that has been replaced.
	if now, _ := fileAt(constructor); now != program || strings.HasSuffix(now, " (deleted)") {
		file.Close()
		return errors.Errorf("%s has been replaced", program)
	}
	cmd.Args = append(cmd.Args, words[1:len(words)-argumentCount]...)
	cmd.Args = append(cmd.Args, fmt.Sprint("/proc/self/fd/", C.HELPER_SOCKET+1))
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	return nil
}

// fileAt returns the path of the file that is mapped at an address.
func fileAt(address uint64) (string, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return "", errors.WithStack(err)
	}
	for line := range strings.Lines(string(maps)) {
		var start, end uint64
		_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
		if path := strings.IndexByte(line, '/'); err == nil && start <= address && address < end && path >= 0 {
			return strings.TrimSuffix(line[path:], "\n"), nil
		}
	}
	return "", errors.New("the program's code is not mapped from a file")
}
