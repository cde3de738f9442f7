package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/pkg/errors"
)

// server is our side's worker.
type server struct {
	device  driver.Device
	runner  models.Runner
	trainer *models.Trainer
}

// serve answers requests until there are no more.
func serve(runner models.Runner) error {
	opened, err := devices.Open(*device)
	if err != nil {
		return err
	}
	s, info := &server{device: opened, runner: runner}, opened.Info()
	requests, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	a := answer{About: fmt.Sprintf("%s, %s; findconv on runner %s", info.Model, info.Target, runner.Name)}
	for {
		if err := answers.Encode(a); err != nil {
			return errors.Wrap(err, "cannot answer, as when a loss or a gradient is not finite")
		}
		var r request
		err := requests.Decode(&r)
		switch {
		case err == io.EOF:
			return nil
		case err != nil:
			return errors.Wrap(err, "reading a request")
		case r.Do == doStart:
			a, err = s.start(r)
		default:
			a, err = s.turn(r)
		}
		if err != nil {
			return errors.Wrap(err, r.Model)
		}
	}
}

func (s *server) start(r request) (a answer, err error) {
	d, err := models.Named(r.Model)
	if err != nil {
		return a, err
	}
	// The two sides draw different masks, so the steps that are compared have no dropout.
	o := models.Options{Batch: r.Shape[0], NoDropout: true, GorgoniaOnly: *gorgoniaOnly, Runner: s.runner}
	if s.trainer, err = d.New(o); err != nil {
		return a, err
	}
	if a.Record, err = s.trainer.Record(r.Steps); err != nil {
		return a, err
	}
	for _, n := range s.trainer.Parameters {
		a.Names = append(a.Names, n.Name())
	}
	if d.HasDropout {
		err = s.rebuildWithDropout(d, o)
	}
	s.peak() // on a GPU, forget what the searches took, as PyTorch's side does
	return a, err
}

func (s *server) rebuildWithDropout(d models.Definition, o models.Options) error {
	err := s.trainer.Close()
	if err != nil {
		return err
	}
	s.trainer, o.NoDropout = nil, false
	for range 3 { // a graph's memory goes by a finalizer and then a cleanup
		debug.FreeOSMemory()
	}
	if s.trainer, err = d.New(o); err == nil {
		_, err = s.trainer.Step()
	}
	return err
}

func (s *server) turn(r request) (a answer, err error) {
	for began := time.Now(); len(a.Times) == 0 || time.Since(began).Seconds() < r.Seconds; {
		start := time.Now()
		if _, err := s.trainer.Step(); err != nil {
			return a, err
		}
		a.Times = append(a.Times, time.Since(start).Seconds()*1e3)
	}
	a.Peak = s.peak()
	return a, nil
}

// peak returns the most bytes in use: on a GPU since the last call, and on the CPU in the life of the process.
// It returns 0 where the system does not say.
func (s *server) peak() int {
	if !s.device.Info().Host {
		return s.device.(interface{ ResetPeak() int }).ResetPeak()
	}
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10
}
