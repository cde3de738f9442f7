package checkpoint

import (
	"encoding/hex"
	"io"
	"maps"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/vm"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/safetensors"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// Save writes weights, and the running statistics of their batch norms, to a file. Each weight must be a
// float32 or float64 variable with a name of its own. The input "findconv", which package op adds to a graph,
// is skipped. A bias, or a norm's scale, of shape [1, C, 1...] is stored as [C], as PyTorch has it.
//
// The file is replaced in one step, once the new one is on the disk. If Save fails or the process
// is killed, the path still holds the last good file.
func Save(path string, weights gorgonia.Nodes, opts ...Option) (err error) {
	defer bridge.Explain("checkpoint.Save", &err)
	s, err := apply(opts)
	if err != nil {
		return err
	}
	described, err := describe(weights, s)
	if err != nil {
		return err
	}
	metadata, err := metadataOf(s)
	if err != nil {
		return err
	}
	var c contents
	for _, w := range described {
		if err := c.addWeight(w, s.solver); err != nil {
			return errors.WithMessagef(err, "weight %q", w.key)
		}
	}
	if s.solver != nil {
		c = append(c, safetensors.Tensor{Name: rateKey, Data: []float64{s.solver.Rate()}})
	}
	err = replaceFile(path, func(w io.Writer) error { return safetensors.Write(w, c, metadata) })
	return errors.WithMessagef(err, "writing %q", path)
}

func metadataOf(s *settings) (map[string]string, error) {
	metadata := map[string]string{}
	if s.metadata != nil {
		maps.Copy(metadata, *s.metadata)
	}
	for key := range metadata {
		if strings.HasPrefix(key, reservedPrefix) {
			return nil, errors.Errorf("the metadata's key %q starts with %q, which is reserved", key, reservedPrefix)
		}
	}
	metadata[versionKey] = strconv.Itoa(version)
	if s.machine != nil {
		random := s.machine.Random()
		state, _ := random.MarshalBinary() // never fails
		metadata[randomKey] = hex.EncodeToString(state)
	}
	return metadata, nil
}

// contents is the tensors of a file. They share the memory of what is being saved.
type contents []safetensors.Tensor

func (c *contents) add(key string, t conv.Type, shape []int, elements driver.Buffer) {
	tensor := safetensors.Tensor{Name: key, Shape: shape}
	if t == conv.Float32 {
		tensor.Data = driver.Elements[float32](elements)
	} else {
		tensor.Data = driver.Elements[float64](elements)
	}
	*c = append(*c, tensor)
}

// addWeight adds a weight and all that goes with it. The solver may be nil.
func (c *contents) addWeight(w weight, solver *vm.Solver) error {
	elements, err := w.Read()
	if err != nil {
		return err
	}
	c.add(w.key, w.Type, w.stored, elements)
	for _, n := range w.norms {
		mean, variance, err := n.Read()
		if err != nil {
			return errors.WithMessage(err, "its batch norm's running statistics")
		}
		c.add(n.meanKey, n.Type, []int{n.Channels}, mean)
		c.add(n.varianceKey, n.Type, []int{n.Channels}, variance)
	}
	if solver == nil {
		return nil
	}
	steps, moments, err := solver.History(w.Parameter)
	if err != nil {
		return errors.WithMessage(err, "its moments")
	}
	*c = append(*c, safetensors.Tensor{Name: w.solverKey("step"), Data: []int64{int64(steps)}})
	for i, moment := range moments {
		c.add(w.solverKey(momentNames(solver)[i]), w.Type, w.stored, moment)
	}
	return nil
}
