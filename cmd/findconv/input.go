package main

import (
	"io"
	"os"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/workload"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

const fileHelp = `FILE is a JSON list of layers, or any log that holds MIOpenDriver commands;
- is standard input. A FILE named .onnx is a model, whose free axes --shape sets.`

// readInput gives read the named file, or standard input for "-". It stops waiting at Ctrl-C.
func readInput[T any](cmd *cobra.Command, path string, read func(io.Reader) (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		input := cmd.InOrStdin()
		if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				done <- err
				return
			}
			defer file.Close()
			input = file
		}
		var err error
		value, err = read(input)
		done <- errors.Wrap(err, inputName(path))
	}()
	select {
	case err := <-done:
		if err != nil {
			return none, usageError(err)
		}
		return value, nil
	case <-cmd.Context().Done():
		return none, cmd.Context().Err()
	}
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// readWorkload reads FILE, and tells on standard error of the lines that cannot run.
// A command ends with partial(len(file.Refused)).
func readWorkload(cmd *cobra.Command, path string) (workload.File, error) {
	file, err := readInput(cmd, path, workload.Read)
	if err != nil {
		return file, err
	}
	for _, remark := range file.Notes {
		tell(cmd, "%s: %v", inputName(path), remark)
	}
	for _, remark := range file.Refused {
		remark.Text = "cannot run: " + remark.Text
		tell(cmd, "%s: %v", inputName(path), remark)
	}
	if len(file.Items) == 0 {
		const want = `a JSON list of layers, or lines with "MIOpenDriver conv" and its flags`
		return file, usageError(errors.Errorf("%s holds no convolution to run: want %s", inputName(path), want))
	}
	return file, nil
}

// partial is the result of a command that left some problems out, if it did.
func partial(leftOut int) error {
	if leftOut == 0 {
		return nil
	}
	return exitError{exitPartial, errors.Errorf("%d of the problems could not run", leftOut)}
}

// job is one pass of one layer.
type job struct {
	name       string
	pass       conv.Pass // as the layer's user sees it
	problem    conv.Problem
	transposed bool

	gradientsFollow bool // whether the next jobs are its problem's other passes
}

// jobsOf lists the passes of the items, at a precision.
func jobsOf(items []workload.Item, p precision) ([]job, error) {
	var jobs []job
	for _, item := range items {
		for _, pass := range item.Passes {
			problem, err := p.apply(item.Layer).Problem(pass)
			if err != nil {
				return nil, errors.Wrap(err, item.Name)
			}
			jobs = append(jobs, job{name: item.Name, pass: pass, problem: problem, transposed: item.Layer.Transposed})
		}
	}
	return jobs, nil
}

// opensAllPasses reports whether the jobs begin with every pass of one problem.
func opensAllPasses(jobs []job) bool {
	next := jobs[:min(len(jobs), len(conv.Passes))]
	for _, pass := range conv.Passes {
		isPass := func(j job) bool { return j.problem.As(j.problem.Pass) == next[0].problem.As(pass) }
		if !slices.ContainsFunc(next, isPass) {
			return false
		}
	}
	return true
}
