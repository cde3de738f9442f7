//go:build linux && cgo

package rocm

// #include "miopen_calls.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/native"
	"github.com/findconv/findconv/internal/gpu/vendorsolver"
	"github.com/pkg/errors"
)

// The values of MIOpen's enums that we use.
const (
	miopenFloat       = 1
	miopenConvolution = 0

	miopenAlgoGEMM         = 0
	miopenAlgoDirect       = 1
	miopenAlgoImplicitGEMM = 5

	// ROCm 7.2 does not have these yet.
	miopenAttribMathType = 3
	miopenMathDefault    = 0 // allows TF32
	miopenMathPedantic   = 1
)

// directAlgorithms names those that sum each window's products. The others are Winograd, FFT, and any that is added.
var directAlgorithms = map[C.int]string{
	miopenAlgoGEMM: "gemm", miopenAlgoDirect: "direct", miopenAlgoImplicitGEMM: "igemm",
}

const (
	maxSolutions = 32
	solutionName = "%s solution=%d"
)

// miopenOperands has each pass's operands in the order in which MIOpen takes them.
var miopenOperands = [...][2]conv.Role{
	conv.Forward: {conv.W, conv.X}, conv.BackwardData: {conv.Y, conv.W}, conv.BackwardWeights: {conv.Y, conv.X},
}

// convolution is a shape's descriptors. With a solution, it implements vendorsolver.Convolution.
type convolution struct {
	library    *miopen
	functions  *passFunctions
	roles      [3]conv.Role // of the operands and the result
	tensors    [3]C.object  // in that order
	descriptor C.object

	solution C.uint64_t
	warm     map[vendorsolver.Handle]bool // those with which it has run
}

// Algorithms returns what MIOpen's databases hold for the shape, or else what its heuristics suggest.
func (m *miopen) Algorithms(h vendorsolver.Handle, s vendorsolver.Shape) (list []vendorsolver.Algorithm, err error) {
	if s.Type != conv.Float32 {
		return nil, nil
	}
	c, err := m.describe(s)
	if err != nil {
		return nil, err
	}
	defer c.Destroy()
	native.Shielded(func() { list, err = c.algorithms(C.object(h)) })
	return list, err
}

func (c *convolution) algorithms(h C.object) (list []vendorsolver.Algorithm, err error) {
	f, t := c.functions, c.tensors
	var solutions [maxSolutions]C.solution
	var count C.size_t
	status := C.call_Solutions(f.Solutions.Address, h, t[0], t[1], c.descriptor, t[2],
		maxSolutions, &count, unsafe.Pointer(&solutions))
	if err := c.library.check(f.Solutions, status); err != nil {
		return nil, err
	}
	for _, s := range solutions[:min(count, maxSolutions)] {
		family, direct := directAlgorithms[s.algorithm]
		if !direct || s.algorithm == miopenAlgoGEMM && !c.library.hasRocBLAS {
			continue
		}
		// The listed size may be from the database of an older MIOpen.
		var bytes C.size_t
		if C.call_Workspace(f.Workspace.Address, h, t[0], t[1], c.descriptor, t[2], s.solution_id, &bytes) == 0 {
			name := fmt.Sprintf(solutionName, family, s.solution_id)
			list = append(list, vendorsolver.Algorithm{Name: name, Workspace: int(bytes)})
		}
	}
	return list, nil
}

func (m *miopen) Prepare(
	h vendorsolver.Handle, s vendorsolver.Shape, a vendorsolver.Algorithm,
) (vendorsolver.Convolution, error) {
	var solution uint64
	if _, err := fmt.Sscanf(a.Name, solutionName, new(string), &solution); err != nil {
		return nil, errors.Wrapf(err, "MIOpen has no algorithm %q", a.Name)
	}
	c, err := m.describe(s)
	if err != nil {
		return nil, err
	}
	c.solution = C.uint64_t(solution)
	f, t := c.functions, c.tensors
	var status C.int
	native.Shielded(func() {
		status = C.call_Compile(f.Compile.Address, C.object(h), t[0], t[1], c.descriptor, t[2], c.solution)
	})
	if err := m.check(f.Compile, status); err != nil {
		c.Destroy()
		return nil, err
	}
	return c, nil
}

func (m *miopen) describe(s vendorsolver.Shape) (*convolution, error) {
	operands := miopenOperands[s.Pass]
	c := &convolution{
		library: m, functions: &m.passes[s.Pass], roles: [...]conv.Role{operands[0], operands[1], s.Pass.Result()},
		warm: map[vendorsolver.Handle]bool{},
	}
	err := c.describeConvolution(s)
	for i := 0; i < len(c.roles) && err == nil; i++ {
		err = c.describeTensor(i, s.Sizes[c.roles[i]], s.Strides(c.roles[i]))
	}
	if err != nil {
		c.Destroy()
		return nil, err
	}
	return c, nil
}

func (c *convolution) describeConvolution(s vendorsolver.Shape) error {
	m := c.library
	var created C.object
	if err := m.check(m.CreateConvolution, C.call_Create(m.CreateConvolution.Address, &created)); err != nil {
		return err
	}
	c.descriptor = created
	status := C.call_SetConvolution(m.SetConvolution.Address, c.descriptor, C.int(len(s.Pad)),
		ints(s.Pad), ints(s.Stride), ints(s.Dilation), miopenConvolution)
	if err := m.check(m.SetConvolution, status); err != nil {
		return err
	}
	// This follows SetConvolution, which resets the groups and the attributes.
	status = C.call_SetGroups(m.SetGroups.Address, c.descriptor, C.int(s.Groups))
	if err := m.check(m.SetGroups, status); err != nil || !m.hasMathType {
		return err
	}
	math := C.int(miopenMathDefault)
	if s.Precision == conv.Exact {
		math = miopenMathPedantic
	}
	status = C.call_SetAttribute(m.SetAttribute.Address, c.descriptor, miopenAttribMathType, math)
	// One that refuses the attribute has no TF32.
	m.hasMathType = status != miopenStatusBadParm
	if !m.hasMathType {
		return nil
	}
	return m.check(m.SetAttribute, status)
}

func (c *convolution) describeTensor(i int, sizes, strides []int) error {
	m := c.library
	var created C.object
	if err := m.check(m.CreateTensor, C.call_Create(m.CreateTensor.Address, &created)); err != nil {
		return err
	}
	c.tensors[i] = created
	status := C.call_SetTensor(m.SetTensor.Address, created, miopenFloat, C.int(len(sizes)), ints(sizes), ints(strides))
	return m.check(m.SetTensor, status)
}

func ints(values []int) *C.int {
	narrow := make([]C.int, len(values))
	for i, v := range values {
		narrow[i] = C.int(v)
	}
	return &narrow[0]
}

func (c *convolution) Run(h vendorsolver.Handle, args driver.Args) error {
	data := func(i int) C.object { return C.object(args.Of(c.roles[i]).Address()) }
	f, t := c.functions, c.tensors
	var status C.int
	run := func() {
		status = C.call_Run(f.Run.Address, C.object(h), t[0], data(0), t[1], data(1), c.descriptor, t[2], data(2),
			C.object(args.Workspace.Address()), C.size_t(args.Workspace.Size()), c.solution)
	}
	// Each handle has kernels of its own, and some are compiled only when they are first launched.
	if c.warm[h] {
		run()
	} else {
		native.Shielded(run)
		c.warm[h] = status == 0
	}
	return c.library.check(f.Run, status)
}

func (c *convolution) Destroy() {
	for _, tensor := range c.tensors {
		if tensor != 0 {
			C.call_Destroy(c.library.DestroyTensor.Address, tensor)
		}
	}
	if c.descriptor != 0 {
		C.call_Destroy(c.library.DestroyConvolution.Address, c.descriptor)
	}
}
