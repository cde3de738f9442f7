package engine

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// tasksPerCore is how many tasks compile at once for each core. Layers share kernels, so many of those
// tasks only wait for another's. With no bound, a cancelled run would have to wait for all.
const tasksPerCore = 4

// precompile starts to compile, side by side, what the program's steps other than expressions will need of
// a GPU. Step by step, most cores would be idle. It keeps no plan and ignores failures: each step asks
// again, finds its kernels compiled, and reports its own failure. The caller must wait before it times anything.
func (c *call) precompile(hasExpressions bool) (wait func()) {
	tasks := c.compileTasks()
	if len(tasks) == 0 || len(tasks) == 1 && !hasExpressions {
		return func() {}
	}
	return CompileSideBySide(c.ctx, tasks)
}

// CompileSideBySide starts tasks that compile kernels, in their order and a few for each core at once.
// It starts no more once the context is done. It ignores a panic, so each task must be repeated.
func CompileSideBySide(ctx context.Context, tasks []func()) (wait func()) {
	queue := make(chan func(), len(tasks))
	for _, task := range tasks {
		queue <- task
	}
	close(queue)
	var compiling sync.WaitGroup
	for range min(len(tasks), tasksPerCore*runtime.GOMAXPROCS(0)) {
		compiling.Go(func() {
			for task := range queue {
				if ctx.Err() == nil {
					ignorePanic(task)
				}
			}
		})
	}
	return compiling.Wait
}

// ignorePanic leaves a panic to recur when the task is repeated, on a goroutine whose caller can recover it.
func ignorePanic(task func()) {
	defer func() { _ = recover() }()
	task()
}

// convolutionKey is the same for layers that differ only in their weights, as a network's often do.
type convolutionKey struct {
	problem                   conv.Problem
	device                    driver.Device
	mode                      findmode.Mode
	deterministic, directSums bool
}

// compileTasks has a task for each distinct step that runs on a GPU and has no plan.
func (c *call) compileTasks() (tasks []func()) {
	seen := map[any]bool{}
	add := func(key any, device driver.Device, task func()) {
		if !seen[key] && !device.Info().Host {
			tasks = append(tasks, task)
		}
		seen[key] = true
	}
	for _, step := range c.program.Steps {
		switch w := step.Work.(type) {
		case Convolution:
			device, r := cmp.Or(w.Options.Device, c.device), w.request()
			if found := c.convolutions[w]; found == nil || found.Device != device {
				key := convolutionKey{w.Problem, device, r.Mode, r.Deterministic, r.DirectSums}
				add(key, device, func() { finder().Precompile(c.ctx, device, r) })
			}
		case Product:
			if found := c.products[w]; found == nil || found.Device != c.device {
				add(w, c.device, func() { c.precompileProduct(w) })
			}
		case Window:
			add(w, c.device, func() { _, _ = c.device.Windows().Prepare(w.Problem) })
		case Resample:
			add(w.Problem.Type, c.device, func() { _, _ = c.device.Windows().PrepareResampling(w.Problem) })
		}
	}
	return tasks
}

func (c *call) precompileProduct(w Product) {
	if w.isDeterministic() {
		found := foundProduct{exclusions: exclusions{Device: c.device}}
		_ = found.takeFirst(w.Geometry)
		return
	}
	finder().PrecompileGEMM(c.ctx, c.device, w.request())
}
