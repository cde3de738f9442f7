// Package mpi trains one model in many processes, each on its own part of every batch.
//
// It needs Open MPI (on Debian, libopenmpi-dev, openmpi-bin and pkg-config), cgo, and the build tag mpi.
// Without the tag it links nothing, and [Init] fails.
//
//	go build -tags mpi -o train .
//	mpirun -n 4 --bind-to none ./train     # or, under Slurm: srun --mpi=pmix ./train
//
// Left alone, mpirun may bind each process to a single core. Every process runs the same program:
//
//	world, err := mpi.Init()
//	defer world.Close()
//	vm, err := machine.New(g, machine.WithDevice(world.Device()), machine.WithSeed(uint64(world.Rank())))
//	err = world.Broadcast(weights)
//	solver := world.Solver(adam)
//	for ... { // over this process's share of the data
//		err = vm.RunAll()
//		err = solver.Step(gorgonia.NodesToValueGrads(weights))
//	}
//
// If the loss is a mean over the batch, and the batches are of one size, this reaches the weights of
// one process with all the batches joined, to rounding. Gradients travel through the host's memory.
//
// # Calls that all processes make
//
// Every process must call Broadcast, Step, Average and Close in the same order, so each needs the same
// number of batches. Before any data moves, the processes compare what they are about to do. If one
// is in another call, has closed, has other weights (in name, shape, type or number) or has failed
// its own checks, all get an error that says so, and the world is then of no use but to be closed.
// The launcher ends the job if a process exits without Close, and so does a failure of MPI itself.
//
// # Batch norm
//
// Each process normalises by the statistics of its own batch, and keeps its own running statistics, as under
// PyTorch's DistributedDataParallel without SyncBatchNorm. So a model with batch norm does not train as it would on
// the joined batches. Broadcast gives all the statistics of process 0. Group, instance and layer norms are unaffected.
//
// # Checkpoints
//
// The weights and the solver's state are the same everywhere, so process 0 may save them, and then every process
// must load them. Give package checkpoint the inner solver. The random state and the running statistics differ,
// so to keep those each process saves a file of its own.
package mpi

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/devices"
	"github.com/pkg/errors"
)

// World is all the processes of a job, as one of them sees it. Its methods may be called from any goroutine.
type World struct {
	rank, size, localRank int

	mu     sync.Mutex
	calls  chan func() // to the thread that started MPI; nil once it has ended
	broken error       // why the processes are no longer in step
}

var started atomic.Bool

// Init joins the job's other processes. A program that was started without a launcher is a world of one.
// MPI can be started only once in a process.
func Init() (w *World, err error) {
	defer bridge.Explain("mpi.Init", &err)
	if errNotBuilt != nil {
		return nil, errNotBuilt
	}
	if started.Swap(true) {
		return nil, errors.New("it has been called before: MPI starts only once in a process")
	}
	w = &World{calls: make(chan func())}
	go func(calls <-chan func()) {
		runtime.LockOSThread() // MPI wants all its calls from one thread
		for call := range calls {
			call()
		}
	}(w.calls)
	w.onThread(func() { w.rank, w.size, w.localRank = start() })
	return w, nil
}

func (w *World) onThread(call func()) {
	done := make(chan struct{})
	w.calls <- func() {
		call()
		close(done)
	}
	<-done
}

// Rank returns this process's number, from 0.
func (w *World) Rank() int { return w.rank }

// Size returns the number of processes.
func (w *World) Size() int { return w.size }

// Device returns a name for machine.WithDevice: the GPU of this process's rank among those on its host, such as
// "rocm:1". If the process sees fewer GPUs than that, the count wraps around. If it sees none, or FINDCONV_DEVICE
// names a single device, the name is that variable's, by default "auto".
func (w *World) Device() string { return devices.ForRank(w.localRank) }

// Average returns the mean of a number over all processes, such as a validation loss. It also lets them agree
// to stop after the same step: each gives 1 or 0, and all stop if the mean is above 0.
func (w *World) Average(x float64) (mean float64, err error) {
	defer bridge.Explain("mpi.Average", &err)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.agree(intent{Call: "Average"}, nil); err != nil {
		return 0, err
	}
	values := []float64{x}
	average(w, values)
	return values[0], nil
}

// maxCall is the most elements that one call of MPI takes, since it counts them in 32 bits.
const maxCall = 1 << 26

// average replaces values with their means over all processes. It needs the lock.
func average[T float32 | float64](w *World, values []T) {
	for part := range slices.Chunk(values, maxCall) {
		w.onThread(func() { sum(part) })
	}
	for i := range values {
		values[i] /= T(w.size)
	}
}

// Close waits for the other processes to close, and ends MPI. Those that are still
// training get an error from their present or next call. Closing again does nothing.
func (w *World) Close() (err error) {
	defer bridge.Explain("mpi.Close", &err)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls == nil {
		return nil
	}
	if w.broken == nil {
		err = w.agree(intent{Call: "Close"}, nil)
	}
	w.onThread(finish)
	close(w.calls)
	w.calls = nil
	return err
}

// describe puts a tensor into words that are equal only for tensors that can be exchanged.
func describe(name string, dtype any, shape []int) string {
	return fmt.Sprintf("%q %v %v", name, dtype, shape)
}
