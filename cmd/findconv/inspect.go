package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/importer"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect MODEL",
		Short: "List an ONNX model's inputs, outputs and operators, and say whether it will load",
		Long: `List an ONNX model's inputs, outputs and operators, and say whether it will load. If the
shapes of its inputs are known, it is compiled too, which checks every operator's settings.
The exit code is 1 if it will not load or compile, and 2 if the file cannot be read.`,
		Example: "  findconv inspect resnet50.onnx\n  findconv inspect --shape 1x3x640x640 detector.onnx",
		Args:    cobra.ExactArgs(1),
	}
	given := shapeFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return inspect(cmd, args[0], given) }
	return cmd
}

func inspect(cmd *cobra.Command, path string, given shapes) (err error) {
	m, out := &model{path: path}, cmd.OutOrStdout()
	if m.Model, err = file.Open(path, modelMemory()); err != nil {
		return usageError(m.explain(err))
	}
	if err := printModel(out, m.Model); err != nil {
		return err
	}
	if err := importer.Check(m.Model); err != nil {
		fmt.Fprintln(out, "It will not load.")
		return m.explain(err)
	}
	switch err := m.makeInputs(given); {
	case errors.Is(err, errFreeAxes):
		_, err = fmt.Fprintln(out, "It will load. Give --shape to check that it compiles too.")
		return err
	case err != nil:
		return usageError(m.explain(err))
	}
	steps, err := m.steps(cmd, false, precision{})
	if err != nil {
		fmt.Fprintln(out, "It will load, but not run on inputs of these shapes.")
		return exitError{exitFailure, err}
	}
	_, err = fmt.Fprintf(out, "It will load, and compiles to %d steps.\n", len(steps))
	return err
}

func printModel(w io.Writer, m *file.Model) error {
	fmt.Fprintf(w, "Opset %d, written by %q, %.1f MiB in memory\n\n", m.Opset, m.Producer, float64(m.Bytes)/(1<<20))
	t := newTable(w, "TENSOR", "NAME", "TYPE", "SHAPE")
	for _, in := range requiredInputs(m.Graph) {
		t.row("input", in.Name, in.Type, shapeText(in.Shape))
	}
	for _, out := range m.Graph.Outputs {
		t.row("output", out.Name, out.Type, shapeText(out.Shape))
	}
	t.row()
	t.row("OPERATOR", "NODES")
	counts := map[string]int{}
	for _, n := range m.Graph.Nodes {
		counts[strings.TrimPrefix(n.Domain+"."+n.Op, ".")]++
	}
	for _, op := range slices.Sorted(maps.Keys(counts)) {
		t.row(op, counts[op])
	}
	t.row()
	return t.Flush()
}
