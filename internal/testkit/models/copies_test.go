package models_test

import (
	"testing"

	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestAResNetStepCopiesNoActivation(t *testing.T) {
	if !testenv.InChild() {
		t.Parallel()
		testenv.Rerun(t, testenv.Self(t), plainGPU(t)...)
		return
	}
	options := tiny(models.ResNet18)
	trainer, double := newTrainer(t, models.ResNet18, options), gputest.Inherited(t)
	step(t, trainer) // which learns how much scratch memory a step needs
	step(t, trainer)
	before := double.Counts()
	step(t, trainer)
	after := double.Counts()

	const size, classes = 4, 10
	var weights, norms, channels int64
	for _, n := range trainer.Parameters {
		weights += int64(n.DataSize())
		if n.IsVector() {
			norms, channels = norms+1, channels+int64(n.DataSize())
		}
	}
	norms, channels = norms/2, channels/2 // each has a scale and a bias
	parameters, batch := int64(len(trainer.Parameters)), int64(options.Batch)
	flattened, logits := batch*int64(trainer.Parameters[parameters-1].Shape()[0]), batch*classes

	for _, c := range []struct {
		name      string
		got, want int64
	}{
		// The batch, the weights, and the gradient of the logits.
		{"uploads", after.Uploads - before.Uploads, 1 + parameters + 1},
		{"bytes uploaded", after.UploadBytes - before.UploadBytes, size * (batch*3*8*8 + weights + logits)},
		// The dense layer's input, its gradient, the logits, and the weights' gradients. A batch
		// normalisation's two come in one copy, and its statistics in another.
		{"downloads", after.Downloads - before.Downloads, 3 + (parameters - norms) + norms},
		{
			"bytes downloaded", after.DownloadBytes - before.DownloadBytes,
			size * (2*flattened + logits + weights + 2*channels),
		},
		{"allocations", after.Allocations - before.Allocations, 0},
	} {
		if c.got != c.want {
			t.Errorf("%d %s, want %d", c.got, c.name, c.want)
		}
	}
}

func TestAStepOfTheMachineCopiesOnlyTheBatchAndTheScalars(t *testing.T) {
	if !testenv.InChild() {
		t.Parallel()
		testenv.Rerun(t, testenv.Self(t), plainGPU(t)...)
		return
	}
	options := tiny(models.ResNet18)
	options.Runner = models.Machine
	trainer, double := newTrainer(t, models.ResNet18, options), gputest.Inherited(t)
	step(t, trainer)
	step(t, trainer)
	before := double.Counts()
	step(t, trainer)
	after := double.Counts()

	const size, example, classes, scalars = 4, 3 * 8 * 8, 10, 8
	if got, want := after.UploadBytes-before.UploadBytes, int64(size*options.Batch*(example+classes)); got != want {
		t.Errorf("%d bytes uploaded, want %d", got, want)
	}
	copies, bytes := after.Downloads-before.Downloads, after.DownloadBytes-before.DownloadBytes
	if copies != 1 || bytes > size*scalars {
		t.Errorf("%d downloads of %d bytes, want one of a few scalars", copies, bytes)
	}
	if got := after.Allocations - before.Allocations; got != 0 {
		t.Errorf("%d allocations, want none", got)
	}
}

// plainGPU returns the environment for the double, with the solver that is quickest to compile.
func plainGPU(t *testing.T) []string {
	return append(gputest.NewDouble(t, gputest.Options{}).Env(),
		"FINDCONV_DEVICE=rocm", "FINDCONV_FIND_MODE=fast", "FINDCONV_ONLY_SOLVER=gpu-naive")
}
