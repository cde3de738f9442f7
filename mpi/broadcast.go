package mpi

import (
	"slices"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/vm"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Broadcast gives every process the weights of process 0, and the running statistics of the batch norms that they
// scale. Call it before the first step. The weights are float32 or float64 variables, listed in the same order
// everywhere. The input "findconv", which package op adds to a graph, is skipped.
func (w *World) Broadcast(weights gorgonia.Nodes) (err error) {
	defer bridge.Explain("mpi.Broadcast", &err)
	w.mu.Lock()
	defer w.mu.Unlock()
	c := payload{isSource: w.rank == 0}
	failure := c.addWeights(weights)
	if err := w.agree(intent{Call: "Broadcast", Tensors: c.tensors}, failure); err != nil {
		return err
	}
	for _, memory := range c.memory {
		for part := range slices.Chunk(driver.Elements[byte](memory), maxCall) {
			w.onThread(func() { broadcast(part) })
		}
	}
	if !c.isSource {
		for _, store := range c.stores {
			store()
		}
	}
	return nil
}

// payload is the tensors of a broadcast.
type payload struct {
	isSource bool
	tensors  []string
	memory   []driver.Buffer // to send, or to receive into
	stores   []func()        // put what was received in its place
}

func (c *payload) addWeights(weights gorgonia.Nodes) error {
	parameters, err := vm.Parameters(weights)
	if err != nil {
		return err
	}
	norms := vm.FindNorms(parameters)
	for _, p := range parameters {
		name := p.Node.Name()
		var elements driver.Buffer
		if !c.isSource {
			elements = emptyBuffer(p.Bytes())
		} else if elements, err = p.Read(); err != nil {
			return errors.WithMessagef(err, "weight %q", name)
		}
		c.add(describe(name, p.Type, p.Shape), func() { p.Write(elements) }, elements)
		for _, s := range norms.ByScale[p.Node] {
			mean, variance := emptyBuffer(s.Channels*s.Type.Size()), emptyBuffer(s.Channels*s.Type.Size())
			if c.isSource {
				if mean, variance, err = s.Read(); err != nil {
					return errors.WithMessagef(err, "the running statistics of %q", name)
				}
			}
			described := "the running statistics of " + describe(name, s.Type, []int{s.Channels})
			c.add(described, func() { s.Write(mean, variance) }, mean, variance)
		}
	}
	return nil
}

func (c *payload) add(described string, store func(), memory ...driver.Buffer) {
	c.tensors, c.stores, c.memory = append(c.tensors, described), append(c.stores, store), append(c.memory, memory...)
}

// emptyBuffer returns memory that is aligned for either type of float.
func emptyBuffer(bytes int) driver.Buffer {
	return driver.HostBuffer(make([]float64, (bytes+7)/8)).Slice(0, bytes)
}
