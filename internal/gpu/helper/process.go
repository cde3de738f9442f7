//go:build linux && cgo

package helper

// #include "serve.h"
import "C"

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// ErrHung is the cause of an error if a helper was killed for taking too long.
var ErrHung = errors.New("the compiler hung")

// header mirrors Header in serve.h, which describes the requests and replies.
type header struct {
	Bytes            uint32
	Status, Function int32
}

type reply struct {
	header
	data []byte
}

// process is one helper. One goroutine at a time may use it.
type process struct {
	cmd    *exec.Cmd
	socket *os.File
	exited chan struct{}
	stderr tail // may be read once it has exited
}

func start() (*process, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Wrap(err, "making a socket")
	}
	// Closing a file interrupts a read only if it does not block.
	_ = syscall.SetNonblock(ends[0], true) // fails only on a bad descriptor
	p := &process{socket: os.NewFile(uintptr(ends[0]), "helper"), exited: make(chan struct{})}
	theirs := os.NewFile(uintptr(ends[1]), "parent")
	defer theirs.Close()
	p.cmd, err = command(theirs)
	if err == nil {
		started := make(chan error)
		go p.run(started)
		err = <-started
	}
	if err != nil {
		p.socket.Close()
		return nil, err
	}
	return p, nil
}

// run starts the helper, and waits for it. The kernel sends Pdeathsig when the starting thread ends, not
// its process, and Go ends a thread whose goroutine returns while locked to it. So run keeps its thread.
func (p *process) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// A process group of its own keeps the terminal's Ctrl-C away.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	p.cmd.Env = append(os.Environ(), fmt.Sprint(C.HELPER_VARIABLE, "=", os.Getpid()))
	p.cmd.Stderr, p.cmd.WaitDelay = &p.stderr, time.Second
	err := p.cmd.Start()
	for _, file := range p.cmd.ExtraFiles {
		file.Close()
	}
	started <- errors.WithStack(err)
	if err == nil {
		_ = p.cmd.Wait() // ProcessState tells how it ended
		p.socket.Close() // a child of the compiler's may still hold the other end
		close(p.exited)
	}
}

// ask sends a request, and waits for the reply. After an error the helper is gone.
func (p *process) ask(limit time.Duration, request ...string) (r reply, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		r, err = p.exchange(request)
	}()
	// A ticker drops the ticks that it misses, so the time for which a program is suspended does not count.
	const ticks = 100
	ticker := time.NewTicker(limit / ticks)
	defer ticker.Stop()
	for range ticks {
		select {
		case <-ticker.C:
		case <-done:
			if err != nil {
				p.kill()
				err = errors.Errorf("the compiler's process ended with %v%s", p.cmd.ProcessState, p.stderr.text())
			}
			return r, err
		}
	}
	p.kill()
	<-done
	return reply{}, errors.Wrapf(ErrHung, "no answer in %v", limit)
}

func (p *process) exchange(request []string) (r reply, err error) {
	text := strings.Join(request, "\x00") + "\x00"
	if err := binary.Write(p.socket, binary.NativeEndian, header{Bytes: uint32(len(text))}); err != nil {
		return r, err
	}
	if _, err := p.socket.WriteString(text); err != nil {
		return r, err
	}
	if err := binary.Read(p.socket, binary.NativeEndian, &r.header); err != nil {
		return r, err
	}
	r.data = make([]byte, r.Bytes)
	_, err = io.ReadFull(p.socket, r.data)
	return r, err
}

// kill ends the helper, if it has not ended, and waits until it has.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const kept = 4 << 10
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(data), nil
}

// text returns the lines, to follow an error's own message.
func (t tail) text() string {
	if lines := strings.Trim(string(t), "\x00\n"); lines != "" {
		return ":\n" + lines
	}
	return ""
}
