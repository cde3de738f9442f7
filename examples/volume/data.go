package main

import "math/rand/v2"

const (
	side   = 24
	voxels = side * side * side
	noise  = 0.35
)

// generate fills volumes with bright balls and rods under noise, and truth with the balls alone.
// The first ball and rod of each volume cross its middle slice, which is the one pictured.
func generate(volumes, truth []float32, rng *rand.Rand) {
	clear(truth)
	clear(volumes)
	point := func() [3]float64 {
		return [3]float64{4 + (side-8)*rng.Float64(), 4 + (side-8)*rng.Float64(), 4 + (side-8)*rng.Float64()}
	}
	for start := 0; start < len(volumes); start += voxels {
		for i := range 3 {
			centre := point()
			if i == 0 {
				centre[0] = side / 2
			}
			fill(truth[start:][:voxels], centre, 3+2*rng.Float64(), ball)
			centre = point()
			if i == 0 {
				centre[0] = side / 2
			}
			fill(volumes[start:][:voxels], centre, 1.5, 1+rng.IntN(2))
		}
	}
	for i := range volumes {
		volumes[i] = max(volumes[i], truth[i]) + float32(noise*rng.NormFloat64())
	}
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
