package mpi

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pkg/errors"
)

// intent is what a process is about to do. MPI hangs or mixes up data unless all do the same.
type intent struct {
	Call    string
	Tensors []string
	Failure string // if the process cannot go on
}

// agree returns an error on every process, unless all have the same intent and none has a failure. It needs the lock.
func (w *World) agree(own intent, failure error) error {
	if w.calls == nil {
		return errors.New("the world is closed, or does not come from Init")
	}
	if w.broken != nil {
		return errors.WithMessage(w.broken, "the processes are out of step since an earlier call")
	}
	if failure != nil {
		own.Failure = fmt.Sprint(own.Call, ": ", failure)
	}
	others, err := w.exchange(own)
	switch {
	case failure != nil:
		err = failure
	case err == nil:
		err = compare(others)
	}
	w.broken = err
	return err
}

// exchange returns every process's intent, or none if all are equal, which their digests alone show.
func (w *World) exchange(own intent) (all []intent, err error) {
	encoded, _ := json.Marshal(own) // never fails for strings
	digest := sha256.Sum256(encoded)
	var messages [][]byte
	w.onThread(func() {
		if !bytes.Equal(gather(digest[:], w.size), bytes.Repeat(digest[:], w.size)) {
			messages = gatherUneven(encoded, w.size)
		}
	})
	all = make([]intent, len(messages))
	for rank, message := range messages {
		if err := json.Unmarshal(message, &all[rank]); err != nil {
			return nil, errors.Wrapf(err, "the message of process %d", rank)
		}
	}
	return all, nil
}

// gatherUneven returns the processes' messages, each padded with spaces to the length of the longest.
func gatherUneven(own []byte, processes int) [][]byte {
	longest := 0
	for length := range slices.Chunk(gather(binary.BigEndian.AppendUint32(nil, uint32(len(own))), processes), 4) {
		longest = max(longest, int(binary.BigEndian.Uint32(length)))
	}
	padded := slices.Concat(own, bytes.Repeat([]byte(" "), longest-len(own)))
	return slices.Collect(slices.Chunk(gather(padded, processes), longest))
}

// compare describes the first failure among the processes' intents, or else the first difference.
func compare(all []intent) error {
	if rank := slices.IndexFunc(all, func(i intent) bool { return i.Failure != "" }); rank >= 0 {
		return errors.Errorf("process %d failed in %s", rank, all[rank].Failure)
	}
	for rank, other := range all {
		first := all[0]
		if other.Call != first.Call {
			return errors.Errorf("process 0 called %s, and process %d called %s", first.Call, rank, other.Call)
		}
		for i := range max(len(first.Tensors), len(other.Tensors)) {
			if a, b := first.tensor(i), other.tensor(i); a != b {
				return errors.Errorf("the graphs differ: tensor %d is %s in process 0, which has %d, "+
					"and %s in process %d, which has %d", i+1, a, len(first.Tensors), b, rank, len(other.Tensors))
			}
		}
	}
	return nil
}

func (i intent) tensor(index int) string {
	if index >= len(i.Tensors) {
		return "missing"
	}
	return i.Tensors[index]
}
