package main

import (
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/pkg/errors"
	"gorgonia.org/tensor"
)

//go:embed peer.py
var peerScript string

// peer is ONNX Runtime with one model, in a process of its own.
type peer struct {
	process  *exec.Cmd
	requests *json.Encoder
	answers  *json.Decoder
}

// array holds little-endian float32s.
type array struct {
	Shape []int  `json:"shape"`
	Data  []byte `json:"data"`
}

type answer struct {
	About   string           `json:"about"`
	Outputs map[string]array `json:"outputs"` // if no time was asked for
	Times   []float64        `json:"times"`   // in seconds, as timeTurn gives them
}

// startPeer does not wait for the model to load.
func startPeer(path, device string, threads int) (*peer, error) {
	process := exec.Command(*python, "-c", peerScript, path, device, fmt.Sprint(threads))
	process.Stderr = os.Stderr
	requests, err := process.StdinPipe()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	answers, err := process.StdoutPipe()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return &peer{process, json.NewEncoder(requests), json.NewDecoder(answers)}, errors.WithStack(process.Start())
}

// run runs the model for so long, and at least once.
func (p *peer) run(inputs map[string]tensor.Tensor, d time.Duration) (a answer, err error) {
	arrays := map[string]array{}
	for name, t := range inputs {
		data, err := binary.Append(nil, binary.LittleEndian, t.Data())
		if err != nil {
			return a, errors.WithStack(err)
		}
		arrays[name] = array{t.Shape(), data}
	}
	request := map[string]any{"inputs": arrays, "seconds": d.Seconds(), "callers": *callers}
	if err = p.requests.Encode(request); err == nil {
		err = p.answers.Decode(&a)
	}
	return a, errors.Wrap(err, "ONNX Runtime stopped (name an interpreter that has it with -python)")
}

func (p *peer) stop() {
	p.process.Process.Kill()
	p.process.Wait()
}
