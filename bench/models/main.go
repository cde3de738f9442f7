// Command models times a training step of three networks beside PyTorch, the two
// taking turns, and prints a Markdown table. docs/model-performance.md has the method.
package main

import (
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/pkg/errors"
)

const turnLength = 400 * time.Millisecond

var (
	python = flag.String("python", "python3", "an interpreter that has PyTorch")
	device = flag.String("device", "cpu", "cpu, rocm or cuda")
	only   = flag.String("only", "", "only the models whose names contain this")
	turns  = flag.Int("turns", 5, "how often each side gets the machine for a model")
)

//go:embed torch_models.py
var peerScript string

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("models: ", err)
	}
}

func run() error {
	if *turns < 1 {
		return errors.Errorf("-turns is %d: want at least 1", *turns)
	}
	os.Setenv("FINDCONV_DEVICE", *device)
	opened, err := devices.Open(*device)
	if err != nil {
		return err
	}
	info, peerDevice := opened.Info(), "cuda" // PyTorch's name for ROCm too
	if info.Host {
		peerDevice = "cpu"
	}

	peer := exec.Command(*python, "-c", peerScript, "--device", peerDevice, "--seconds", fmt.Sprint(turnLength.Seconds()))
	// By default LLVM's OpenMP would spin through half of our turn.
	peer.Env = append(os.Environ(), fmt.Sprint("OMP_NUM_THREADS=", runtime.GOMAXPROCS(0)), "KMP_BLOCKTIME=10")
	peer.Stderr = os.Stderr
	input, _ := peer.StdinPipe() // these fail only after Start, or with no descriptors left
	output, _ := peer.StdoutPipe()
	requests, answers := json.NewEncoder(input), json.NewDecoder(output)
	var version string
	if err = peer.Start(); err == nil {
		defer peer.Wait()
		defer input.Close()
		err = answers.Decode(&version)
	}
	if err != nil {
		return errors.Wrapf(err, "cannot run PyTorch with %s: name an interpreter that has it with -python", *python)
	}

	fmt.Printf("%s, %s; %s.\n\n", info.Model, info.Target, version)
	fmt.Println("| Model | Batch | PyTorch, ms | findconv, ms | Of which Gorgonia's solver | Speed against PyTorch |\n|---|--:|--:|--:|--:|--:|")
	for _, d := range models.All {
		batch := d.GPUBatch
		if info.Host {
			batch = d.CPUBatch
		}
		if !strings.Contains(d.Name, *only) {
			continue
		}
		err := compare(d, batch, func() (samples []float64, err error) {
			if err = requests.Encode(map[string]any{"name": d.Name, "shape": append([]int{batch}, d.Example...)}); err == nil {
				err = answers.Decode(&samples)
			}
			return samples, errors.Wrap(err, "PyTorch stopped")
		})
		if err != nil {
			return errors.Wrap(err, d.Name)
		}
	}
	return nil
}

func compare(d models.Definition, batch int, peerTurn func() ([]float64, error)) error {
	trainer, err := d.New(models.Options{Batch: batch})
	if err != nil {
		return err
	}
	var ours, solver, theirs []float64
	for range *turns {
		// As on the other side, a turn's first step is not timed.
		for steps, began := 0, time.Now(); steps < 3 || time.Since(began) < turnLength; steps++ {
			start := time.Now()
			if _, err := trainer.Step(); err != nil {
				return err
			}
			if steps == 0 {
				began = time.Now()
				continue
			}
			ours, solver = append(ours, time.Since(start).Seconds()*1e3), append(solver, trainer.SolverTime.Seconds()*1e3)
		}
		samples, err := peerTurn()
		if err != nil {
			return err
		}
		theirs = append(theirs, samples...)
	}
	fmt.Printf("| %s | %d | %.1f | %.1f | %.1f | %.2f× |\n",
		d.Name, batch, median(theirs), median(ours), median(solver), median(theirs)/median(ours))
	return nil
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}
