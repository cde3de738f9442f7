//go:build linux && cgo

package cuda

// #include "cudnn_calls.h"
import "C"

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/native"
	"github.com/findconv/findconv/internal/gpu/vendorsolver"
	"github.com/pkg/errors"
)

// maxAlgorithms bounds a search. cuDNN's heuristics put the likely winners first.
const maxAlgorithms = 16

// alignment is what cuDNN is promised of each tensor's address: less than we keep to, and all that its kernels use.
const alignment = 32

var errCompiles = errors.New("the engine compiles at run time")

// tensorIDs tie a graph's tensors to a run's buffers, by conv.Role.
var tensorIDs = [3]int64{'x', 'w', 'y'}

// Algorithms returns engines with settings of their knobs. The heuristics also suggest
// some that cannot run the shape, which only building a plan shows.
func (l *cudnn) Algorithms(h vendorsolver.Handle, shape vendorsolver.Shape) (list []vendorsolver.Algorithm, err error) {
	s := &scope{library: l}
	defer s.close()
	native.Shielded(func() {
		for config, a := range s.suggestions(h, shape) {
			listed := slices.ContainsFunc(list, func(other vendorsolver.Algorithm) bool { return other.Name == a.Name })
			if listed || !shape.Allows(a) {
				continue
			}
			trial := &scope{library: l}
			a.Workspace = trial.integer(trial.plan(h, config), planWorkspace)
			trial.close()
			if trial.err != nil {
				s.passedOver = trial.err
				continue
			}
			list = append(list, a)
			if len(list) == maxAlgorithms {
				break
			}
		}
	})
	if len(list) == 0 {
		return nil, cmp.Or(s.err, s.passedOver)
	}
	return list, nil
}

func (l *cudnn) Prepare(
	h vendorsolver.Handle, shape vendorsolver.Shape, wanted vendorsolver.Algorithm,
) (vendorsolver.Convolution, error) {
	c := &convolution{scope: scope{library: l}}
	native.Shielded(func() {
		for config, a := range c.suggestions(h, shape) {
			if a.Name == wanted.Name {
				c.built = c.plan(h, config)
				break
			}
		}
	})
	if c.built == 0 || c.integer(c.built, planWorkspace) > wanted.Workspace || c.err != nil {
		c.close()
		return nil, cmp.Or(c.err, c.passedOver, errors.Errorf("cuDNN no longer offers %q as listed", wanted.Name))
	}
	return c, nil
}

// suggestions yields the engine configurations that cuDNN's heuristics give for a shape, and then its fallbacks.
// Those that compile at run time are left out: they take seconds, in every process.
func (s *scope) suggestions(
	h vendorsolver.Handle, shape vendorsolver.Shape,
) iter.Seq2[descriptor, vendorsolver.Algorithm] {
	return func(yield func(descriptor, vendorsolver.Algorithm) bool) {
		graph := s.graph(h, shape)
		if s.err != nil {
			return
		}
		for _, mode := range []int32{heuristicsA, heuristicsFallback} {
			s.err = nil // the fallbacks are for shapes on which the heuristics fail
			heuristics := s.build(heuristicsDescriptor,
				descriptors(heuristicsGraph, graph), attributeOf(heuristicsMode, typeHeuristicsMode, mode))
			count := s.get(heuristics, descriptors(heuristicsResults))
			for _, config := range s.children(heuristics, heuristicsResults, configDescriptor, count) {
				a, err := s.library.describe(config, shape.Type)
				if err != nil {
					s.passedOver = err
				} else if !yield(config, a) {
					return
				}
			}
		}
	}
}

// graph describes one pass.
func (s *scope) graph(h vendorsolver.Handle, shape vendorsolver.Shape) descriptor {
	names := operations[shape.Pass]
	element := int32(dataFloat)
	alpha := attributeOf[float32](C.int(names.alpha), typeFloat, 1)
	beta := attributeOf[float32](C.int(names.beta), typeFloat, 0)
	if shape.Type == conv.Float64 {
		element = dataDouble
		alpha = attributeOf[float64](alpha.name, typeDouble, 1)
		beta = attributeOf[float64](beta.name, typeDouble, 0)
	}
	var attributes []attribute
	// cuDNN tells the groups from the channels of x and w.
	for role, sizes := range shape.Sizes {
		attributes = append(attributes, descriptors(C.int(names.tensors[role]), s.build(tensorDescriptor,
			attributeOf(tensorDataType, typeDataType, element),
			integers(tensorSizes, sizes...),
			integers(tensorStrides, shape.Strides(conv.Role(role))...),
			attributeOf(tensorID, typeInt64, tensorIDs[role]),
			integers(tensorAlignment, alignment))))
	}
	window := s.build(convolutionDescriptor,
		attributeOf(convolutionSumType, typeDataType, element),
		attributeOf[int32](convolutionMode, typeConvolutionMode, crossCorrelation),
		integers(convolutionAxes, len(shape.Pad)),
		integers(convolutionPadStart, shape.Pad...),
		integers(convolutionPadEnd, shape.Pad...),
		integers(convolutionDilations, shape.Dilation...),
		integers(convolutionStrides, shape.Stride...))
	attributes = append(attributes, descriptors(C.int(names.convolution), window), alpha, beta)
	operation := s.build(C.int(names.descriptor), attributes...)
	return s.build(graphDescriptor, descriptors(graphOperations, operation), attributeOf(graphHandle, typeHandle, h))
}

func (s *scope) plan(h vendorsolver.Handle, config descriptor) descriptor {
	return s.build(planDescriptor, descriptors(planConfig, config), attributeOf(planHandle, typeHandle, h))
}

// describe names a configuration and reads its engine's notes. It returns an error
// for one that compiles at run time, or of which cuDNN does not tell all.
func (l *cudnn) describe(config descriptor, element conv.Type) (a vendorsolver.Algorithm, err error) {
	s := &scope{library: l}
	defer s.close()
	engines := s.children(config, configEngine, engineDescriptor, 1)
	if len(engines) == 0 {
		return a, cmp.Or(s.err, errors.New("cuDNN suggests a configuration with no engine"))
	}
	engine := engines[0]
	for _, note := range s.enums(engine, engineNumericalNotes, typeNumericalNote, maxNotes) {
		switch note {
		case noteNondeterministic, noteStrictNaN:
		case noteTensorCore:
			a.TF32 = element == conv.Float32
		case noteDownConverts, noteReducedPrecision:
			a.Narrows = true
		default:
			a.Transforms = true // FFT, a kind of Winograd, or a note that is newer than this code
		}
	}
	if slices.Contains(s.enums(engine, engineBehaviorNotes, typeBehaviorNote, maxNotes), behaviorCompiles) {
		return a, errCompiles
	}

	var knobs []string
	for _, knob := range s.children(config, configKnobs, knobDescriptor, maxKnobs) {
		kind := []int32{0}
		s.get(knob, attributeOf(knobType, typeKnobType, kind...))
		knobs = append(knobs, fmt.Sprintf(",k%d=%d", kind[0], s.integer(knob, knobValue)))
	}
	slices.Sort(knobs)
	a.Name = fmt.Sprint("engine=", s.integer(engine, engineIndex), strings.Join(knobs, ""))
	return a, s.err
}

// convolution implements vendorsolver.Convolution. It keeps all the descriptors that its plan was built from.
type convolution struct {
	scope
	built descriptor
}

func (c *convolution) Run(h vendorsolver.Handle, args driver.Args) error {
	l, s := c.library, scope{library: c.library}
	defer s.close()
	pack := s.build(packDescriptor,
		attributeOf(packPointers, typePointer, args.X.Address(), args.W.Address(), args.Y.Address()),
		attributeOf(packIDs, typeInt64, tensorIDs[:]...),
		attributeOf(packWorkspace, typePointer, args.Workspace.Address()))
	if s.err != nil {
		return s.err
	}
	return l.check(l.Execute, C.call_Execute(l.Execute.Address, C.object(h), C.object(c.built), C.object(pack)))
}

func (c *convolution) Destroy() { c.close() }
