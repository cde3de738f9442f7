package main

import (
	"bytes"
	"context"
	"image/png"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func configure(t *testing.T, steps, volumes int) config {
	dir := t.TempDir()
	return config{
		steps: steps, volumes: volumes, deterministic: true, picture: filepath.Join(dir, "volume.png"),
		plot: filepath.Join(dir, "loss.png"), checkpoint: filepath.Join(dir, "run.safetensors"),
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	ok(t, err)
	return data
}

// interrupter is a context that ends in the middle of the machine's run, once a trainer has taken so many steps.
type interrupter struct {
	context.Context
	cancel        func()
	trainer       *trainer
	steps, checks int
}

func (i *interrupter) Err() error {
	if i.trainer.done() == i.steps {
		i.checks++
		if i.checks == 30 {
			i.cancel()
		}
	}
	return i.Context.Err()
}

func TestAResumedRunEndsWithTheSameBits(t *testing.T) {
	const steps, volumes, stop = 6, 3 * trainingBatch, 4 // within the second epoch
	whole := configure(t, steps, volumes)
	_, err := run(t.Context(), whole)
	ok(t, err)

	parts := configure(t, steps, volumes)
	first, err := newTrainer(parts)
	ok(t, err)
	defer first.close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = first.train(&interrupter{Context: ctx, cancel: cancel, trainer: first, steps: stop})
	if err == nil || !strings.Contains(err.Error(), "stopped after step 4") {
		t.Fatalf("got error %v, want a stop after step 4", err)
	}

	// A run that started again from nothing would end with the same bits too.
	parts.resume = true
	second, err := newTrainer(parts)
	ok(t, err)
	defer second.close()
	ok(t, second.load())
	if second.done() != stop {
		t.Fatalf("the checkpoint has %d steps, want %d", second.done(), stop)
	}
	ok(t, second.train(t.Context()))
	if !bytes.Equal(read(t, parts.checkpoint), read(t, whole.checkpoint)) {
		t.Error("the resumed run's checkpoint differs from that of the run that was never stopped")
	}

	if losses := second.history.Validation; len(losses) != 2 || losses[6] >= losses[3] {
		t.Errorf("the validation losses are %v, want a fall from step 3 to step 6", losses)
	}
	for _, path := range []string{whole.picture, whole.plot} {
		_, err := png.Decode(bytes.NewReader(read(t, path)))
		ok(t, err)
	}
}

func TestResumingNeedsACheckpointThatFits(t *testing.T) {
	c := configure(t, 1, trainingBatch)
	c.resume = true
	if _, err := run(t.Context(), c); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got error %v, want a missing file", err)
	}
	unstarted, err := newTrainer(c)
	ok(t, err)
	defer unstarted.close()
	ok(t, unstarted.save())
	c.volumes *= 2
	if _, err := run(t.Context(), c); err == nil || !strings.Contains(err.Error(), "on 4 volumes") {
		t.Errorf("got error %v, want one that names the checkpoint's 4 volumes", err)
	}
}

func TestLearnsToSegment(t *testing.T) {
	if !testenv.Long() {
		t.Skip("trains for some seconds: set FINDCONV_TEST_SLOW=1")
	}
	if overlap, err := run(t.Context(), configure(t, 150, 200)); err != nil || overlap < 0.8 {
		t.Fatalf("got overlap %v and error %v, want at least 0.8", overlap, err)
	}
}
