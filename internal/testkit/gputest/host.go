package gputest

import (
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
)

// Host is the CPU as a vendorsolver.GPU, for a library's double that computes on the host's memory.
type Host struct {
	driver.Device
	StreamID uintptr // what RuntimeStream gives for every stream
}

// NewHost returns a Host whose streams are all 1.
func NewHost() *Host { return &Host{cpu.Open(), 1} }

// Current implements vendorsolver.GPU.
func (h *Host) Current(call func() error) error { return call() }

// RuntimeStream implements vendorsolver.GPU.
func (h *Host) RuntimeStream(driver.Stream) (uintptr, error) { return h.StreamID, nil }
