// Command onnx checks package onnx against ONNX Runtime, and prints a Markdown table a row at a time. It fails unless
// all outputs agree to 1e-4 in relative norm. The built command needs no Go and no checkout.
//
//	go run ./bench/onnx -python /path/to/python -folder models -time
//	go run ./bench/onnx -device cuda det.onnx:1x3x320x320:2x3x480x640
//	go run ./bench/onnx -folder models -only resnet50 -serve
//
// With no arguments it takes ten networks, at batches of 1 and 2, and has PyTorch export those that the folder lacks.
// An argument is a file of your own, with each shape to check after a colon; commas part the shapes of several inputs.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pkg/errors"
)

var (
	python  = flag.String("python", "python3", "an interpreter with onnxruntime, and torch and torchvision to export")
	device  = flag.String("device", "cpu", "cpu, rocm, cuda, or a GPU by its index, such as rocm:1")
	only    = flag.String("only", "", "networks, with commas; all is the usual ten, and held-out ten others")
	folder  = flag.String("folder", "", "the `folder` that keeps the exported networks (default: a temporary one)")
	dynamo  = flag.Bool("dynamo", false, "export with PyTorch's newer exporter")
	timed   = flag.Bool("time", false, "after the checks, time both sides in turn on each model's first shape")
	checked = flag.Bool("check", true, "compare the outputs")
	serving = flag.Bool("serve", false, "only measure the start, new image sizes and the peak memory of 8 callers")
	turns   = flag.Int("turns", 3, "how often each side gets the machine for a model")
	turn    = flag.Duration("turn", 200*time.Millisecond, "the length of a turn, which has at least one run")
	callers = flag.Int("callers", 1, "time so many callers at once, as the time of a turn over its runs")
	plotted = flag.String("chart", "", "write the speed ratios to this SVG `file`")
	jobs    = flag.Int("jobs", max(runtime.GOMAXPROCS(0)*3/4, 1), "how many models to export and check at once")
	timeout = flag.Duration("timeout", 3*time.Minute, "give up on an export, a check or a timing that takes longer")

	task = flag.String("task", "", "do one task on one file; the command sets this itself")
)

//go:embed export.py
var exportScript string

var deviceName = regexp.MustCompile(`^(cpu|(rocm|cuda)(:\d+)?)$`)

// Each task has a process for each model, so that one that hangs or crashes does not end the run.
var tasks = map[string]struct {
	columns []string
	do      func(model) error
}{
	"check": {[]string{"Model", "Input", "Distance", "First run (s)", "Result"}, check},
	"time":  {[]string{"Model", "Input", "findconv (ms)", "ONNX Runtime (ms)", "Speed ratio", "ONNX Runtime"}, measure},
	"serve": {[]string{"Model", "Figure", "Value"}, serve},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("onnx: ")
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	switch {
	case *turns < 1 || *jobs < 1 || *callers < 1 || *turn <= 0:
		return errors.Errorf("-turns is %d, -turn %v, -jobs %d and -callers %d: want them positive",
			*turns, *turn, *jobs, *callers)
	case !deviceName.MatchString(*device):
		return errors.Errorf("-device is %q: want cpu, rocm, cuda, or a GPU by its index", *device)
	case *task != "":
		m, err := parseModel(flag.Arg(0))
		if err != nil {
			return err
		}
		if tasks[*task].do == nil {
			return errors.Errorf("-task is %q: want check, time or serve", *task)
		}
		return errors.WithMessage(tasks[*task].do(m), m.name())
	}
	scratch, err := os.MkdirTemp("", "findconv-onnx")
	if err != nil {
		return errors.WithStack(err)
	}
	defer os.RemoveAll(scratch)
	if *folder == "" {
		*folder = scratch
	}
	chosen, err := choose(*only, flag.Args())
	if err != nil {
		return err
	}
	return runTasks(chosen, scratch)
}

func runTasks(chosen []model, scratch string) error {
	if *serving {
		return forEach(chosen, "serve", 1, func(m model) string { return filepath.Join(scratch, m.name()) })
	}
	// Searches that run at once disturb each other's timing, so the checks pass on only their compiled kernels.
	calm, disturbed := filepath.Join(scratch, "calm"), filepath.Join(scratch, "disturbed")
	for _, dir := range []string{filepath.Join(calm, "kernels"), disturbed} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return errors.WithStack(err)
		}
	}
	os.Symlink(filepath.Join(calm, "kernels"), filepath.Join(disturbed, "kernels")) // or else they are compiled twice
	var checking, timing error
	if *checked {
		checking = forEach(chosen, "check", *jobs, func(model) string { return disturbed })
	}
	if *timed {
		timing = forEach(chosen, "time", 1, func(model) string { return calm })
	}
	if checking != nil && timing != nil {
		log.Print(timing)
	} else if timing != nil {
		return timing
	}
	return checking
}

// forEach prints a task's table. It goes on past a model that fails, and names them all at the end.
func forEach(chosen []model, task string, atOnce int, cache func(model) string) error {
	self, err := os.Executable()
	if err != nil {
		return errors.WithStack(err)
	}
	fmt.Println()
	printRow(tasks[task].columns...)
	printRow(slices.Repeat([]string{"---"}, len(tasks[task].columns))...)

	flags := os.Args[1 : len(os.Args)-flag.NArg()]
	failed, slots := make([]string, len(chosen)), make(chan struct{}, atOnce)
	printed := make([]strings.Builder, len(chosen))
	var running sync.WaitGroup
	for i, m := range chosen {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			env := []string{"FINDCONV_CACHE_DIR=" + cache(m), fmt.Sprint("OMP_NUM_THREADS=", threads(atOnce))}
			err := export(m, env)
			if err == nil {
				args := slices.Concat([]string{"-task", task}, flags, []string{m.String()})
				err = execute(io.MultiWriter(os.Stdout, &printed[i]), env, self, args...)
			}
			if err != nil {
				log.Printf("%s: %v", m.name(), err)
				failed[i] = m.name()
			}
		})
	}
	running.Wait()
	if failed = slices.DeleteFunc(failed, func(name string) bool { return name == "" }); len(failed) > 0 {
		return errors.Errorf("failed to %s: %s", task, strings.Join(failed, ", "))
	}
	if task == "time" {
		return summarize(printed)
	}
	return nil
}

// threads is the share of the cores that each of several processes gets, with one to spare for those that end early.
func threads(processes int) int { return min(runtime.GOMAXPROCS(0)/processes+1, runtime.GOMAXPROCS(0)) }

func export(m model, env []string) error {
	if _, err := os.Stat(m.path); err == nil || !m.exported {
		return errors.WithStack(err)
	}
	if err := os.MkdirAll(*folder, 0o755); err != nil {
		return errors.WithStack(err)
	}
	args := []string{"-c", exportScript, m.name(), m.path}
	for _, size := range m.cases[len(m.cases)-1][0] {
		args = append(args, fmt.Sprint(size))
	}
	if *dynamo {
		args = append(args, "--dynamo")
	}
	return errors.WithMessage(execute(os.Stdout, env, *python, args...), "exporting")
}

func execute(stdout io.Writer, env []string, name string, args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	defer cancel()
	process := exec.CommandContext(ctx, name, args...)
	process.Env, process.Stdout, process.Stderr = append(os.Environ(), env...), stdout, os.Stderr
	err := process.Run()
	if err != nil && ctx.Err() != nil {
		return errors.Errorf("it did not end within %v", *timeout)
	}
	return errors.WithStack(err)
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
