package vm

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"gorgonia.org/gorgonia"
)

// Rate returns the learning rate.
func (s *Solver) Rate() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rate
}

// History returns how often a weight has been stepped and, unless that is never, its moments, for reading only.
func (s *Solver) History(p Parameter) (steps int, moments []driver.Buffer, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.parameters[s.keyOf(p)]
	if state == nil || state.steps == 0 {
		return 0, nil, nil
	}
	for _, moment := range state.moments {
		host, err := moment.Host()
		if err != nil {
			return 0, nil, err
		}
		moments = append(moments, host)
	}
	return state.steps, moments, nil
}

// SetHistory is the inverse of History, for a weight that is bound. It keeps the moments' memory.
func (s *Solver) SetHistory(p Parameter, steps int, moments []driver.Buffer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := s.keyOf(p)
	if s.parameters[key] == nil {
		s.parameters[key] = newParameterState(key.weight, 0)
	}
	state := s.parameters[key]
	if state.shape == nil {
		state.typ, state.shape = p.Type, append([]int{}, p.Node.Value().Shape()...)
	}
	for _, old := range state.moments {
		old.Overwrite() // frees the GPU's copy
	}
	state.steps, state.moments = steps, nil
	for _, moment := range moments {
		state.moments = append(state.moments, engine.NewVariable(moment))
	}
}

// keyOf needs the lock.
func (s *Solver) keyOf(p Parameter) parameterKey {
	if s.parameters == nil {
		s.weights, s.parameters = map[*gorgonia.Node]*Weight{}, map[parameterKey]*parameterState{}
		s.runner.Queue = new(engine.Queue)
	}
	_, key := s.identify(p.Node, 0)
	return key
}
