package main

import (
	"embed"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/pkg/errors"
)

//go:embed *.py
var scripts embed.FS

// session starts the workers of a run.
type session struct {
	scratch string // a folder that goes with the session
	cache   string // findconv's
	// gpuPeer serves every model and layout, since PyTorch is slow to start on a GPU and counts its own memory there.
	gpuPeer *worker
}

func onCPU() bool { return *device == "cpu" }

func newSession() (*session, error) {
	scratch, err := os.MkdirTemp("", "findconv-models")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	s := &session{scratch: scratch, cache: filepath.Join(scratch, "cache")}
	err = os.CopyFS(scratch, scripts)
	if err == nil && *cache != "" {
		s.cache, err = filepath.Abs(*cache)
	}
	if err != nil {
		s.close()
	}
	return s, errors.WithStack(err)
}

func (s *session) close() {
	if s.gpuPeer != nil {
		s.gpuPeer.stop()
	}
	os.RemoveAll(s.scratch)
}

func (s *session) startOurs(cache string) (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	process := exec.Command(self, slices.Concat([]string{"-worker"}, os.Args[1:])...)
	process.Env = append(os.Environ(), "FINDCONV_DEVICE="+*device, "FINDCONV_CACHE_DIR="+cache)
	return startWorker("findconv", process)
}

// startPeer returns a new worker on the CPU, and the one that all models share on a GPU.
func (s *session) startPeer() (*worker, error) {
	if s.gpuPeer != nil && !s.gpuPeer.stopped {
		return s.gpuPeer, nil
	}
	peerDevice := strings.Replace(*device, "rocm", "cuda", 1) // PyTorch's name for ROCm too
	process := exec.Command(*python, filepath.Join(s.scratch, "torch_training.py"), "--device", peerDevice)
	// By default LLVM's OpenMP would spin through half of our turn.
	process.Env = append(os.Environ(), fmt.Sprint("OMP_NUM_THREADS=", runtime.GOMAXPROCS(0)), "KMP_BLOCKTIME=10")
	w, err := startWorker("PyTorch", process)
	if !onCPU() {
		s.gpuPeer = w
	}
	return w, errors.WithMessage(err, peerHint)
}

const peerHint = "name an interpreter that has PyTorch with -python, or leave PyTorch out with -alone"

func (s *session) releasePeer(w *worker) {
	if onCPU() {
		w.stop()
	} else if !w.stopped {
		w.ask(request{Do: doForget}) // a worker that fails is stopped, and the next model starts another
	}
}

// compileKernels takes a step of all the models at once, while PyTorch starts. Most of a first step on a GPU is
// compiling, which this spreads over the host's cores. The searches of these steps disturb each other's timing, so
// their records are thrown away, and only the compiled kernels are kept.
func (s *session) compileKernels(chosen []models.Definition) error {
	if !*alone {
		if _, err := s.startPeer(); err != nil {
			return err
		}
	}
	kernels, disturbed := filepath.Join(s.cache, "kernels"), filepath.Join(s.scratch, "disturbed")
	if _, err := os.Stat(kernels); err == nil || len(chosen) == 1 {
		return nil
	}
	for _, dir := range []string{kernels, disturbed} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return errors.WithStack(err)
		}
	}
	if err := os.Symlink(kernels, filepath.Join(disturbed, "kernels")); err != nil {
		return errors.WithStack(err)
	}
	var workers sync.WaitGroup
	for _, d := range chosen {
		workers.Go(func() {
			w, err := s.startOurs(disturbed)
			if err == nil {
				defer w.stop()
				_, err = w.ask(request{Do: doStart, Model: d.Name, Shape: batchShape(d), Steps: 1})
			}
			if err != nil { // perhaps the models do not fit the GPU together
				log.Printf("compiling for %s ahead of its turn: %v", d.Name, err)
			}
		})
	}
	workers.Wait()
	return nil
}
