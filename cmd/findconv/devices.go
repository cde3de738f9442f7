package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

func devicesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "devices",
		Short: "List devices, libraries and versions, and say why a GPU is not usable",
		Long: `List this machine's devices and the GPU libraries, with the cause and the remedy for whatever is missing.

Having no GPU is no failure. The exit code is 1 if there is one that cannot be used.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m := examine()
			if err := m.print(cmd.OutOrStdout()); err != nil {
				return err
			}
			return m.err()
		},
	}
}

// machine is what this machine has.
type machine struct {
	usable    []driver.Device
	rows      [][]any
	libraries []gpu.Library
	remarks   []string
	broken    bool // whether a GPU is there but unusable
}

func examine() *machine {
	m := &machine{usable: []driver.Device{cpu.Open()}}
	host := m.usable[0].Info()
	m.rows = append(m.rows, []any{host.Name, host.Model, host.Target, host.Threads, "-", "usable"})
	for _, name := range []string{"rocm", "cuda"} {
		backend := gpu.BackendNamed(name)
		m.libraries = append(m.libraries, backend.Platform().Libraries()...)
		cards, err := backend.Platform().Cards()
		if err != nil {
			m.remark(errors.Wrap(err, name))
		}
		for i, card := range cards {
			status := "usable"
			if device, err := backend.Open(i); err == nil {
				m.usable = append(m.usable, device)
				m.addVendorLibrary(device.(*gpu.Device))
			} else {
				status = "not usable"
				m.remark(err)
			}
			memory := fmt.Sprintf("%.1f GiB", float64(card.Memory)/(1<<30))
			m.rows = append(m.rows, []any{
				fmt.Sprint(name, ":", i), card.Model, card.TargetID, card.ComputeUnits, memory, status,
			})
		}
	}
	return m
}

// addVendorLibrary lists MIOpen or cuDNN, once for all the GPUs on which it does the same.
func (m *machine) addVendorLibrary(device *gpu.Device) {
	library, ok := device.VendorLibrary()
	same := func(other gpu.Library) bool { return fmt.Sprint(other) == fmt.Sprint(library) }
	if ok && !slices.ContainsFunc(m.libraries, same) {
		m.libraries = append(m.libraries, library)
	}
}

func (m *machine) remark(err error) {
	m.remarks = append(m.remarks, err.Error())
	m.broken = m.broken || !errors.Is(err, driver.ErrNoDevice)
}

func (m *machine) err() error {
	if m.broken {
		return errors.New("a GPU is not usable")
	}
	return nil
}

func (m *machine) print(w io.Writer) error {
	t := newTable(w, "DEVICE", "MODEL", "TARGET", "UNITS", "MEMORY", "STATUS")
	for _, row := range m.rows {
		t.row(row...)
	}
	t.row()
	t.row("LIBRARY", "VERSION", "PATH")
	for _, library := range m.libraries {
		if library.Err != nil {
			t.row(library.Name, "-", library.Err)
		} else {
			t.row(library.Name, cmp.Or(library.Version, "-"), library.Path)
		}
	}
	t.row()
	for _, remark := range m.remarks {
		t.row(remark)
	}
	return t.Flush()
}
