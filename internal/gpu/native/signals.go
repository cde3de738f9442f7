//go:build linux && cgo

package native

/*
#include <signal.h>

static struct sigaction handlers[32];

static void save_handlers(void) {
	for (int s = 1; s < 32; s++) sigaction(s, NULL, &handlers[s]);
}

static void restore_handlers(void) {
	for (int s = 1; s < 32; s++) sigaction(s, &handlers[s], NULL);
}

static void block_signals(sigset_t *before) {
	sigset_t blocked;
	sigemptyset(&blocked);
	for (int s = 1; s < 32; s++) {
		int fault = s == SIGSEGV || s == SIGBUS || s == SIGFPE || s == SIGILL || s == SIGTRAP || s == SIGABRT;
		if (!fault) sigaddset(&blocked, s);
	}
	pthread_sigmask(SIG_BLOCK, &blocked, before);
}
*/
import "C"

import (
	"runtime"
	"sync"
)

var shield struct {
	sync.Mutex
	calls int
}

// Shielded runs a call into a library that mishandles signals. hiprtc fails when one
// interrupts it, so the thread takes none meanwhile. NVRTC leaves handlers without
// SA_ONSTACK, which makes Ctrl-C crash a Go program, so they are put back afterwards.
func Shielded(call func()) {
	shield.Lock()
	shield.calls++
	if shield.calls == 1 {
		C.save_handlers()
	}
	shield.Unlock()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var mask C.sigset_t
	C.block_signals(&mask)
	call()

	shield.Lock()
	C.restore_handlers()
	shield.calls--
	shield.Unlock()
	C.pthread_sigmask(C.SIG_SETMASK, &mask, nil)
}
