//go:build !mpi || !cgo

package mpi

import "github.com/pkg/errors"

// Init returns this, and so the functions below are never called.
var errNotBuilt = errors.New("the program was built without MPI: build it with cgo and -tags mpi")

func start() (rank, size, localRank int) { panic(errNotBuilt) }
func finish()                            { panic(errNotBuilt) }
func sum[T float32 | float64]([]T)       { panic(errNotBuilt) }
func broadcast([]byte)                   { panic(errNotBuilt) }
func gather([]byte, int) []byte          { panic(errNotBuilt) }
