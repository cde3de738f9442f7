// Volume trains a small 3D network to pick the balls out of noisy volumes that also
// hold rods, and writes a picture of slices through input, truth and prediction.
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/findconv/findconv/examples/internal/layers"
	"github.com/findconv/findconv/machine"
	"github.com/findconv/findconv/op"
	"github.com/pkg/errors"
	"github.com/schollz/progressbar/v3"
	"gorgonia.org/gorgonia"
)

const (
	batch     = 4
	learnRate = 5e-3
)

func main() {
	steps := flag.Int("steps", 800, "training steps, each on new volumes")
	out := flag.String("out", "volume.png", "`file` for the picture")
	flag.Parse()
	log.SetFlags(0)
	if _, err := run(*steps, *out); err != nil {
		log.Fatal("volume: ", err)
	}
}

// run returns the overlap of prediction and truth on new volumes.
func run(steps int, out string) (float64, error) {
	if steps < 1 {
		return 0, errors.Errorf("-steps is %d: want at least 1", steps)
	}
	rng := rand.New(rand.NewPCG(1, 1))
	net := layers.New(rng)
	x, inputs := net.Input("volumes", batch, 1, side, side, side)
	target, truth := net.Input("truth", batch, 1, side, side, side)
	y, err := segment(net, x)
	if err != nil {
		return 0, err
	}
	must := gorgonia.Must
	loss := must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(y, target))))))
	trainer, err := net.Train(loss, learnRate, steps)
	if err != nil {
		return 0, err
	}
	defer trainer.Close()

	bar := progressbar.Default(int64(steps), "training")
	for range steps {
		generate(inputs, truth, rng)
		loss, err := trainer.Step()
		if err != nil {
			return 0, err
		}
		bar.Describe(fmt.Sprintf("loss %.4f", loss))
		bar.Add(1)
	}
	fmt.Print(op.Table(op.Choices(net.Graph)))

	// A second machine on the same graph shares the weights, and computes no gradients.
	predictor, err := machine.New(net.Graph, machine.WithEval(), machine.WithOutputs(y))
	if err != nil {
		return 0, err
	}
	defer predictor.Close()
	generate(inputs, truth, rng)
	if err := predictor.RunAll(); err != nil {
		return 0, err
	}
	prediction := y.Value().Data().([]float32)
	if err := writePicture(out, inputs, truth, prediction); err != nil {
		return 0, err
	}
	overlap := dice(truth, prediction)
	fmt.Printf("wrote %s\nDice overlap on new volumes: %.1f%%\n", out, 100*overlap)
	return overlap, nil
}

// segment is a two-level V-Net: down by a strided convolution, up by a transposed one, and a skip.
func segment(net *layers.Network, x *gorgonia.Node) (*gorgonia.Node, error) {
	same, two, leaky := []int{1, 1, 1}, []int{2, 2, 2}, op.WithLeakyReLU(0.1)
	head := layers.Layer{Name: "head", Apply: op.Conv3D, Filter: []int{8, 1, 3, 3, 3}, Outputs: 8, Pad: same}
	fine, err := net.Add(x, head, leaky)
	if err != nil {
		return nil, err
	}
	x = fine
	for _, l := range []layers.Layer{
		{Name: "down", Apply: op.Conv3D, Filter: []int{16, 8, 2, 2, 2}, Outputs: 16, Stride: two},
		{Name: "deep1", Apply: op.Conv3D, Filter: []int{16, 16, 3, 3, 3}, Outputs: 16, Pad: same},
		{Name: "deep2", Apply: op.Conv3D, Filter: []int{16, 16, 3, 3, 3}, Outputs: 16, Pad: same},
		{Name: "up", Apply: op.ConvTranspose3D, Filter: []int{16, 8, 2, 2, 2}, Outputs: 8, Stride: two},
	} {
		if x, err = net.Add(x, l, leaky); err != nil {
			return nil, err
		}
	}
	if x, err = op.Add(x, fine); err != nil {
		return nil, err
	}
	return net.Add(x, layers.Layer{Name: "tail", Apply: op.Conv3D, Filter: []int{1, 8, 3, 3, 3}, Outputs: 1, Pad: same})
}

// dice returns twice the voxels in both sets over the voxels in each.
func dice(truth, prediction []float32) float64 {
	var both, each float64
	for i, t := range truth {
		each += float64(t)
		if prediction[i] > 0.5 {
			each, both = each+1, both+float64(t)
		}
	}
	return 2 * both / each
}
