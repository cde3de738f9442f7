package op_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"gorgonia.org/gorgonia"
	xvm "gorgonia.org/gorgonia/x/vm"
)

// machineLayers has each constructor, each kind of activation, and axes of length 1 everywhere.
var machineLayers = map[string]conv.Layer{
	"1D": {X: ints{2, 3, 9}, W: ints{4, 3, 3}, Stride: ints{2}},
	"2D bias ReLU": {
		X: ints{2, 4, 6, 7}, W: ints{6, 2, 3, 2}, Pad: ints{1, 1}, Groups: 2,
		Epilogue: conv.Epilogue{Bias: true, Rectify: true},
	},
	"3D leaky": {
		X: ints{2, 2, 4, 5, 4}, W: ints{3, 2, 2, 3, 3}, AutoPad: conv.SameLower,
		Epilogue: conv.Epilogue{Rectify: true, Slope: 0.25},
	},
	"transposed 1D": {
		X: ints{2, 3, 5}, W: ints{3, 2, 4}, Stride: ints{3}, OutputPad: ints{2}, Transposed: true,
		Epilogue: conv.Epilogue{Bias: true},
	},
	"transposed 2D": {
		X: ints{1, 4, 3, 4}, W: ints{4, 3, 3, 3}, Pad: ints{1, 0}, PadEnd: ints{0, 2}, Groups: 2, Transposed: true,
		Epilogue: conv.Epilogue{Bias: true, Rectify: true, Slope: -0.5},
	},
	"transposed 3D": {
		X: ints{1, 2, 2, 3, 2}, W: ints{2, 3, 2, 2, 2}, Stride: ints{2, 2, 2}, Transposed: true,
		Epilogue: conv.Epilogue{Rectify: true},
	},
	"one element": {X: ints{1, 1, 1, 1}, W: ints{1, 1, 1, 1}, Epilogue: conv.Epilogue{Bias: true}},
	"one output": {
		X: ints{1, 3, 2, 2}, W: ints{1, 3, 2, 2}, Epilogue: conv.Epilogue{Bias: true, Rectify: true, Slope: 2},
	},
	"one row, channel": {X: ints{1, 1, 1, 6}, W: ints{5, 1, 1, 3}, Epilogue: conv.Epilogue{Bias: true}},
}

// A machine runs a fresh model, and returns y and the gradients of its inputs.
var machines = map[string]func(t *testing.T, m *graphtest.Model) []gorgonia.Value{
	"Tape": tape(func(*graphtest.Model) []gorgonia.VMOpt { return nil }),
	"Tape BindDualValues": tape(func(*graphtest.Model) []gorgonia.VMOpt {
		return []gorgonia.VMOpt{gorgonia.BindDualValues()}
	}),
	"Tape BindDualValues of inputs": tape(func(m *graphtest.Model) []gorgonia.VMOpt {
		return []gorgonia.VMOpt{gorgonia.BindDualValues(m.Inputs...)}
	}),
	"Tape TraceExec": tape(func(*graphtest.Model) []gorgonia.VMOpt { return []gorgonia.VMOpt{gorgonia.TraceExec()} }),
	"Tape watches": tape(func(*graphtest.Model) []gorgonia.VMOpt {
		return []gorgonia.VMOpt{gorgonia.WithNaNWatch(), gorgonia.WithInfWatch()}
	}),
	"Tape Grad": func(t *testing.T, m *graphtest.Model) []gorgonia.Value {
		var y gorgonia.Value
		gorgonia.Read(m.Y, &y)
		grad(t, dot(must(gorgonia.Neg(must(gorgonia.Neg(m.Y)))), "dy", cases.SeedDY), m.Inputs...)
		run(t, m.Graph)
		return withGrads(t, y, m)
	},
	"Lisp": func(t *testing.T, m *graphtest.Model) []gorgonia.Value {
		dot(m.Y, "dy", cases.SeedDY)
		for range 2 { // the second run has the activation's mask from the start
			for _, n := range m.Inputs {
				if sum, err := n.Grad(); err == nil {
					gorgonia.ZeroValue(sum)
				}
			}
			machine := gorgonia.NewLispMachine(m.Graph, gorgonia.WithNaNWatch())
			ok(t, machine.RunAll())
			ok(t, machine.Close())
			ok(t, m.Verify(withGrads(t, m.Y.Value(), m)...))
		}
		return withGrads(t, m.Y.Value(), m)
	},
	"x/vm": func(t *testing.T, m *graphtest.Model) []gorgonia.Value {
		ok(t, m.Backpropagate())
		machine := xvm.NewMachine(m.Graph)
		defer machine.Close()
		ok(t, machine.Run(context.Background()))
		values := []gorgonia.Value{machine.GetResult(m.Y.ID())}
		for _, grad := range m.Grads {
			values = append(values, machine.GetResult(grad.ID()))
		}
		return values
	},
}

func tape(options func(*graphtest.Model) []gorgonia.VMOpt) func(*testing.T, *graphtest.Model) []gorgonia.Value {
	return func(t *testing.T, m *graphtest.Model) []gorgonia.Value {
		ok(t, m.Backpropagate())
		run(t, m.Graph, options(m)...)
		return withGrads(t, m.Y.Value(), m)
	}
}

func withGrads(t *testing.T, y gorgonia.Value, m *graphtest.Model) []gorgonia.Value {
	values := []gorgonia.Value{y}
	for _, n := range m.Inputs {
		values = append(values, gradOf(t, n))
	}
	return values
}

func TestEveryMachine(t *testing.T) {
	for machineName, machine := range machines {
		for layerName, l := range machineLayers {
			for _, l.Type = range types {
				t.Run(fmt.Sprint(machineName, "/", layerName, "/", l.Type), func(t *testing.T) {
					m := newModel(t, l)
					ok(t, m.Verify(machine(t, m)...))
				})
			}
		}
	}
}

func TestNaNWatchSeesANaNInTheInput(t *testing.T) {
	m := newModel(t, machineLayers["2D bias ReLU"])
	m.Inputs[0].Value().Data().([]float32)[17] = float32(math.NaN())
	if err := m.Run(gorgonia.WithNaNWatch()); err == nil || !strings.Contains(err.Error(), "NaN") {
		t.Errorf("got error %v, want one about a NaN", err)
	}
}
