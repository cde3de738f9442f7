package main

import (
	"io"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/workload"
	"github.com/spf13/cobra"
)

func TestOnlyPassesThatWillRunCompileAhead(t *testing.T) {
	item := func(height int, transposed bool, passes ...conv.Pass) workload.Item {
		return workload.Item{
			Layer:  conv.Layer{X: []int{2, 4, 6, 5}, W: []int{4, 4, height, 2}, Groups: 1, Transposed: transposed},
			Passes: passes,
		}
	}
	all := conv.Passes[:]
	for name, c := range map[string]struct {
		items []workload.Item
		want  []int
	}{
		"two layers":        {[]workload.Item{item(3, false, all...), item(2, false, all...)}, []int{0, 3}},
		"transposed":        {[]workload.Item{item(3, true, all...)}, []int{0}},
		"two passes":        {[]workload.Item{item(3, false, all[:2]...)}, nil},
		"passes of several": {[]workload.Item{item(3, false, all[:2]...), item(2, false, all[2:]...)}, nil},
	} {
		jobs, err := jobsOf(c.items, *precisionFlag(new(cobra.Command)))
		if err != nil {
			t.Fatal(err)
		}
		cmd := new(cobra.Command)
		cmd.SetContext(t.Context())
		cmd.SetErr(io.Discard)
		var got []int
		done := 0
		err = each(cmd, jobs, 0, func(j job) error {
			if j.gradientsFollow {
				got = append(got, done)
			}
			done++
			return nil
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: jobs %v compile ahead, want %v; error %v", name, got, c.want, err)
		}
	}
}
