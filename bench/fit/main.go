// Command fit times a device's solvers on random layers, and fits the weights of its cost model
// to those times. It prints the weights to copy into the source, and how well each set predicts
// the layers that were held out of the fit. Run it on an idle machine.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// heldOutShare says that one layer in so many is kept out of the fit.
const heldOutShare = 4

func main() {
	device := flag.String("device", "cpu", "the device whose cost model to fit")
	layers := flag.Int("layers", 200, "how many random layers to time")
	seed := flag.Uint64("seed", 1, "of the random layers")
	flag.Parse()
	if err := run(*device, *layers, *seed); err != nil {
		log.Fatal(err)
	}
}

func run(name string, layers int, seed uint64) error {
	if layers < heldOutShare {
		return errors.Errorf("-layers is %d: want at least %d", layers, heldOutShare)
	}
	device, err := devices.Open(name)
	if err != nil {
		return err
	}
	model, ok := device.(driver.CostModel)
	if !ok {
		return errors.Errorf("%s has no weights to fit: its device is no driver.CostModel", device.Info().Name)
	}
	if device.Info().Host {
		runtime.GOMAXPROCS(1) // a CPU's estimates are for one core
	}

	rng := rand.New(rand.NewPCG(seed, 0))
	var fitted, heldOut []sample
	for i := range layers {
		samples, err := measure(device, model, randomProblem(rng, device.Info().Host), rng)
		if err != nil {
			return err
		}
		if i%heldOutShare == 0 {
			heldOut = append(heldOut, samples...)
		} else {
			fitted = append(fitted, samples...)
		}
	}
	return report(model.Weights(), fitted, heldOut)
}

// report fits the weights, and prints them before and after.
func report(byName map[string]*float64, fitted, heldOut []sample) error {
	names := slices.Sorted(maps.Keys(byName))
	var weights []*float64
	var before []float64
	for _, name := range names {
		weights, before = append(weights, byName[name]), append(before, *byName[name])
	}
	fittedError, heldOutError := typicalError(fitted), typicalError(heldOut)
	if err := fit(weights, fitted); err != nil {
		return err
	}

	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\tnow\tfitted")
	for i, name := range names {
		fmt.Fprintf(w, "%s\t%.4g\t%.3g\n", name, before[i], *weights[i])
	}
	const row = "error on %d timings %s\t%.0f%%\t%.0f%%\n"
	fmt.Fprintf(w, row, len(fitted), "fitted", 100*fittedError, 100*typicalError(fitted))
	fmt.Fprintf(w, row, len(heldOut), "held out", 100*heldOutError, 100*typicalError(heldOut))
	return w.Flush()
}
