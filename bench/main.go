// Command bench compares findconv on the CPU with PyTorch, the two taking turns, and
// prints Markdown tables. docs/performance.md has the method.
//
//	go run ./bench [flags] [suite | held-out | weak | random | avx2 | float64]...
package main

import (
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"

	"github.com/findconv/findconv/bench/internal/chart"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/pkg/errors"
)

var (
	python    = flag.String("python", "python3", "an interpreter that has PyTorch")
	only      = flag.String("only", "", "only the layers whose names match this regular expression")
	turns     = flag.Int("turns", 5, "how often each side gets the machine for a layer")
	brief     = flag.Bool("brief", false, "leave out channels-last and FAST")
	chartPath = flag.String("chart", "", "write the suite's speed-ups to this SVG file")
	seed      = flag.Uint64("seed", 1, "of the random layers")
	count     = flag.Int("count", 200, "how many random layers to compare")
	skip      = flag.Int("skip", 0, "start at this random layer, to take a sweep in pieces")
)

var (
	//go:embed held_out.json
	heldOut []byte
	//go:embed weak.json
	weak []byte
)

// shortestRandomMS is how long PyTorch's forward pass must take for a random layer to count.
// Under that, the cost of a call is much of either side's time.
const shortestRandomMS = 1

// comparison is one table.
type comparison struct {
	name   string
	list   []byte // the layers in JSON, by default the suite's
	random bool
	typ    conv.Type
	env    map[string]string // of both sides
}

var comparisons = []comparison{
	{name: "suite"},
	{name: "held-out", list: heldOut},
	{name: "weak", list: weak},
	{name: "random", random: true},
	{name: "avx2", env: map[string]string{
		"FINDCONV_CPU_ISA":   "avx2",
		"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2",
	}},
	{name: "float64", typ: conv.Float64},
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(names []string) error {
	if *turns < 1 || *count < 1 || *skip < 0 {
		return errors.Errorf("-turns is %d, -count %d and -skip %d: want at least 1, 1 and 0", *turns, *count, *skip)
	}
	chosen := comparisons
	if len(names) > 0 {
		chosen = nil
	}
	for _, name := range names {
		i := slices.IndexFunc(comparisons, func(c comparison) bool { return c.name == name })
		if i < 0 {
			return errors.Errorf("no comparison %q: want suite, held-out, weak, random, avx2 or float64", name)
		}
		chosen = append(chosen, comparisons[i])
	}
	if len(chosen) == 1 {
		return chosen[0].run()
	}
	// findconv reads its environment once, so each comparison needs a process.
	flags := os.Args[1 : len(os.Args)-len(names)]
	for _, c := range chosen {
		child := exec.Command(os.Args[0], slices.Concat(flags, []string{c.name})...)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		if err := child.Run(); err != nil {
			return errors.Wrap(err, c.name)
		}
	}
	return nil
}

func (c comparison) run() error {
	layers, err := c.layers()
	if err != nil {
		return err
	}
	cache, err := os.MkdirTemp("", "findconv-bench")
	if err != nil {
		return errors.WithStack(err)
	}
	defer os.RemoveAll(cache)
	os.Setenv("FINDCONV_CACHE_DIR", cache)
	for name, value := range c.env {
		os.Setenv(name, value)
	}
	peer, err := startPeer(*python, c.typ)
	if err != nil {
		return err
	}
	defer peer.stop()

	device := cpu.Open().Info()
	title := fmt.Sprintf("%s, %d threads, %s, %v", device.Model, device.Threads, device.Target, c.typ)
	fmt.Printf("### %s\n\n%s; %s.\n\n", c.name, title, peer.version)
	printHeading()
	var rows []row
	for _, layer := range layers {
		layer.Type = c.typ
		if c.random {
			ms, err := peer.forwardMS(layer.Layer)
			if err != nil {
				return errors.Wrap(err, layer.Name)
			}
			if ms <= shortestRandomMS {
				continue
			}
		}
		pair, err := measure(layer, peer)
		if err != nil {
			return errors.Wrap(err, layer.Name)
		}
		for _, r := range pair {
			r.print()
		}
		rows = append(rows, pair[:]...)
		if c.random && len(rows) == len(pair)**count {
			break
		}
	}
	if len(rows) == 0 {
		return errors.Errorf("no random layer that matches %q takes PyTorch over %d ms", *only, shortestRandomMS)
	}
	printSummary(rows)
	if *chartPath == "" || c.name != "suite" {
		return nil
	}
	var marks []chart.Mark
	for i, r := range rows {
		marks = append(marks, chart.Mark{Row: r.layer, Series: i % 2, SpeedUp: r.speedUp()})
	}
	return chart.Write(*chartPath, "findconv's speed over PyTorch's\n"+title, [2]string{"forward", "training"}, marks)
}

func (c comparison) layers() ([]cases.Case, error) {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return nil, errors.Wrap(err, "-only")
	}
	layers := cases.Suite()
	switch {
	case c.random:
		// Some are too short to count, and -only may leave out more.
		const spare = 10
		layers = randomLayers(*seed, *skip+spare**count)[*skip:]
	case c.list != nil:
		layers = nil
		if err := json.Unmarshal(c.list, &layers); err != nil {
			return nil, errors.WithStack(err)
		}
	}
	layers = slices.DeleteFunc(layers, func(l cases.Case) bool { return !pattern.MatchString(l.Name) })
	if len(layers) == 0 {
		return nil, errors.Errorf("no layer of %s matches %q", c.name, *only)
	}
	return layers, nil
}
