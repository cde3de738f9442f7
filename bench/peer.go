package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"

	"github.com/findconv/findconv/internal/conv"
	"github.com/pkg/errors"
)

//go:embed torch_peer.py
var peerScript string

// peer is PyTorch in a process of its own, with as many threads as we have.
type peer struct {
	version  string
	process  *exec.Cmd
	requests io.WriteCloser
	answers  *json.Decoder
}

func startPeer(python string, t conv.Type) (*peer, error) {
	process := exec.Command(python, "-c", peerScript, "--serve",
		"--precision", fmt.Sprintf("fp%d", 8*t.Size()), "--seconds", fmt.Sprint(turnLength.Seconds()))
	// By default LLVM's OpenMP would spin through our turn, for 200 ms after its last task.
	process.Env = append(os.Environ(),
		fmt.Sprint("OMP_NUM_THREADS=", runtime.GOMAXPROCS(0)), fmt.Sprint("KMP_BLOCKTIME=", settling.Milliseconds()/2))
	process.Stderr = os.Stderr
	requests, err := process.StdinPipe()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	answers, err := process.StdoutPipe()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	p := &peer{process: process, requests: requests, answers: json.NewDecoder(answers)}
	if err = process.Start(); err == nil {
		err = p.answers.Decode(&p.version)
	}
	return p, errors.Wrapf(err, "cannot run PyTorch with %s: name an interpreter that has it with -python", python)
}

// turn adds to the milliseconds of each pass.
func (p *peer) turn(layer conv.Layer, channelsLast bool, passes *[3]samples) error {
	var more [3]samples
	err := p.ask(map[string]any{"case": layer, "channels_last": channelsLast}, &more)
	for i := range passes {
		passes[i] = append(passes[i], more[i]...)
	}
	return err
}

// forwardMS times the forward pass alone.
func (p *peer) forwardMS(layer conv.Layer) (float64, error) {
	var passes [1]samples
	err := p.ask(map[string]any{"case": layer, "channels_last": false, "passes": 1}, &passes)
	return passes[0].median(), err
}

func (p *peer) ask(request map[string]any, answer any) error {
	err := json.NewEncoder(p.requests).Encode(request)
	if err == nil {
		err = p.answers.Decode(answer)
	}
	return errors.Wrap(err, "PyTorch stopped")
}

func (p *peer) stop() {
	p.requests.Close()
	_ = p.process.Wait() // a failure has been on its standard error
}
