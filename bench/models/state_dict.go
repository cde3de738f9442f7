package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/findconv/findconv/checkpoint"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/findconv/findconv/machine"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// exchangeStateDicts loads a state dict that PyTorch saved into each model, and has PyTorch
// check the results and load what we save. torch_state_dict.py describes the files.
func exchangeStateDicts(chosen []models.Definition) error {
	s, err := newSession()
	if err != nil {
		return err
	}
	defer s.close()
	if err := cmp.Or(os.Setenv("FINDCONV_DEVICE", *device), os.Setenv("FINDCONV_CACHE_DIR", s.cache)); err != nil {
		return errors.WithStack(err)
	}
	for _, d := range chosen {
		if err := s.exchange(d); err != nil {
			return errors.WithMessage(err, d.Name)
		}
	}
	return nil
}

func (s *session) exchange(d models.Definition) error {
	imageNet := []int{3, 224, 224}
	o := models.Options{Batch: cmp.Or(*batch, 4), Example: imageNet, NoDropout: true, Runner: models.Machine}
	peer := func(task string) error {
		args := []string{filepath.Join(s.scratch, "torch_state_dict.py"), task, d.Name, s.scratch}
		for _, size := range slices.Concat([]int{o.Batch}, o.Example) {
			args = append(args, fmt.Sprint(size))
		}
		process := exec.Command(*python, args...)
		process.Stdout, process.Stderr = os.Stdout, os.Stderr
		return errors.Wrapf(process.Run(), "PyTorch's %s", task)
	}
	file := func(name string) string { return filepath.Join(s.scratch, name+".safetensors") }

	if err := peer("save"); err != nil {
		return err
	}
	trainer, err := d.New(o)
	if err != nil {
		return err
	}
	defer trainer.Close()
	if err := checkpoint.Load(file("theirs"), trainer.Parameters); err != nil {
		return err
	}
	results, err := resultsOf(trainer)
	if err != nil {
		return err
	}
	err = cmp.Or(checkpoint.Save(file("results"), results), checkpoint.Save(file("ours"), trainer.Parameters))
	if err != nil {
		return err
	}
	return peer("check")
}

// resultsOf runs a model in evaluation and then in training. It returns the outputs and the gradients as
// inputs of another graph, which is what package checkpoint saves.
func resultsOf(trainer *models.Trainer) (results gorgonia.Nodes, err error) {
	g := gorgonia.NewGraph()
	keep := func(name string, value gorgonia.Value) {
		results = append(results, graphtest.Variable(g, name, value.(tensor.Tensor).Clone().(*tensor.Dense)))
	}
	run := func(name string, opts ...machine.Option) error {
		vm, err := machine.New(trainer.Graph, opts...)
		if err != nil {
			return err
		}
		if err = vm.RunAll(); err == nil {
			keep(name, trainer.Output.Value())
		}
		return cmp.Or(err, vm.Close())
	}
	outputs := gorgonia.Nodes{trainer.Output}
	if err := run("evaluation", machine.WithOutputs(outputs...), machine.WithEval()); err != nil {
		return nil, err
	}
	for _, n := range trainer.Parameters {
		outputs = append(outputs, n.Deriv())
	}
	if err := run("training", machine.WithOutputs(outputs...)); err != nil {
		return nil, err
	}
	for _, n := range trainer.Parameters {
		gradient, err := n.Grad()
		if err != nil {
			return nil, errors.Wrapf(err, "the gradient of %s", n.Name())
		}
		keep(n.Name(), gradient)
	}
	return results, nil
}
