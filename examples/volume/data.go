package main

import "math/rand/v2"

const (
	side   = 24
	voxels = side * side * side
	noise  = 0.35
)

// example is a volume, and the class of each of its voxels: 1 in a ball, and 0 elsewhere.
type example struct{ volume, truth []float32 }

// generate makes volumes of bright balls and rods under noise.
// The first ball and rod of each cross its middle slice, which is the one pictured.
func generate(count int, rng *rand.Rand) []example {
	point := func(inMiddle bool) [3]float64 {
		p := [3]float64{4 + (side-8)*rng.Float64(), 4 + (side-8)*rng.Float64(), 4 + (side-8)*rng.Float64()}
		if inMiddle {
			p[0] = side / 2
		}
		return p
	}
	examples := make([]example, count)
	for i := range examples {
		volume, truth := make([]float32, voxels), make([]float32, voxels)
		for j := range 3 {
			fill(truth, point(j == 0), 3+2*rng.Float64(), ball)
			fill(volume, point(j == 0), 1.5, 1+rng.IntN(2))
		}
		for j := range volume {
			volume[j] = max(volume[j], truth[j]) + float32(noise*rng.NormFloat64())
		}
		examples[i] = example{volume, truth}
	}
	return examples
}

// ball stands for no axis in fill.
const ball = -1

// fill sets the voxels within a radius of the centre, or of the line through it along an axis.
func fill(volume []float32, centre [3]float64, radius float64, along int) {
	for i := range volume {
		var distance float64
		for axis, at := range [3]int{i / (side * side), i / side % side, i % side} {
			if axis != along {
				d := float64(at) - centre[axis]
				distance += d * d
			}
		}
		if distance < radius*radius {
			volume[i] = 1
		}
	}
}

// dice returns twice the voxels in both truth and prediction, over the voxels in each.
func dice(examples []example, prediction [][]float32) float64 {
	var both, each float64
	for i, e := range examples {
		for j, t := range e.truth {
			each += float64(t)
			if prediction[i][j] > 0.5 {
				each, both = each+1, both+float64(t)
			}
		}
	}
	return 2 * both / each
}
