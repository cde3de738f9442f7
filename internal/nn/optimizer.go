package nn

import (
	"math"

	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
)

// OptimizerScalars is how many of a run's scalars are an optimizer's.
const OptimizerScalars = 3

// Optimizer is a rule for updating a weight, with PyTorch's arithmetic.
type Optimizer interface {
	// Moments returns how many tensors it keeps for each weight. They start as zeros.
	Moments() int
	// Scalars returns the numbers that change from step to step. The first step is number 1.
	Scalars(rate float64, step int) [OptimizerScalars]float64
	// Update returns the new weight, and then the new moments.
	Update(weight, gradient *ir.Value, moments []*ir.Value) []*ir.Value
}

// scalar returns one of the run's scalars in the shape of a value.
func scalar(index int, like *ir.Value) *ir.Value {
	return like.Graph().Scalar(index, like.Type, like.Shape)
}

// penalized adds the gradient of an L2 penalty.
func penalized(gradient, weight *ir.Value, decay float64) *ir.Value {
	if decay == 0 {
		return gradient
	}
	return weight.MulAdd(weight.Filled(decay), gradient)
}

// SGD is gradient descent.
type SGD struct {
	Momentum, WeightDecay float64
	Nesterov              bool
}

func (s SGD) Moments() int {
	if s.Momentum == 0 {
		return 0
	}
	return 1
}

func (s SGD) Scalars(rate float64, _ int) [OptimizerScalars]float64 {
	return [OptimizerScalars]float64{-rate}
}

func (s SGD) Update(weight, gradient *ir.Value, moments []*ir.Value) []*ir.Value {
	gradient = penalized(gradient, weight, s.WeightDecay)
	step := scalar(0, weight)
	if s.Momentum == 0 {
		return []*ir.Value{gradient.MulAdd(step, weight)}
	}
	momentum := weight.Filled(s.Momentum)
	velocity := moments[0].MulAdd(momentum, gradient)
	direction := velocity
	if s.Nesterov {
		direction = velocity.MulAdd(momentum, gradient)
	}
	return []*ir.Value{direction.MulAdd(step, weight), velocity}
}

// Adam is Adam, or with Decoupled AdamW, whose decay shrinks the weight and not through the gradient.
type Adam struct {
	Beta1, Beta2, Epsilon, WeightDecay float64
	Decoupled                          bool
}

func (a Adam) Moments() int { return 2 }

func (a Adam) Scalars(rate float64, step int) [OptimizerScalars]float64 {
	correction1, correction2 := 1-math.Pow(a.Beta1, float64(step)), 1-math.Pow(a.Beta2, float64(step))
	return [...]float64{-rate / correction1, 1 / math.Sqrt(correction2), 1 - rate*a.WeightDecay}
}

func (a Adam) Update(weight, gradient *ir.Value, moments []*ir.Value) []*ir.Value {
	step, correction, shrinkage := scalar(0, weight), scalar(1, weight), scalar(2, weight)
	if a.Decoupled {
		weight = weight.Mul(shrinkage)
	} else {
		gradient = penalized(gradient, weight, a.WeightDecay)
	}
	mean := gradient.Sub(moments[0]).MulAdd(weight.Filled(1-a.Beta1), moments[0])
	square := gradient.Times(1-a.Beta2).MulAdd(gradient, moments[1].Times(a.Beta2))
	deviation := square.Map(expr.Sqrt).MulAdd(correction, weight.Filled(a.Epsilon))
	return []*ir.Value{mean.Div(deviation).MulAdd(step, weight), mean, square}
}
