//go:build mpi && cgo

package mpi

/*
#cgo pkg-config: ompi-c
#include <mpi.h>
#include <signal.h>

// MPI's transports may install signal handlers. Go needs its own back, for panics and for package os/signal.
static void start(int *rank, int *size, int *local_rank) {
	static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGINT, SIGTERM};
	enum { count = sizeof signals / sizeof signals[0] };
	struct sigaction handlers[count];
	for (int i = 0; i < count; i++) sigaction(signals[i], NULL, &handlers[i]);
	int provided;
	MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
	for (int i = 0; i < count; i++) sigaction(signals[i], &handlers[i], NULL);

	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, size);
	MPI_Comm host;
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	MPI_Comm_rank(host, local_rank);
	MPI_Comm_free(&host);
}

// MPI's handles are macros, which cgo cannot read.

static void sum(void *values, int count, int bytes_each) {
	MPI_Allreduce(MPI_IN_PLACE, values, count, bytes_each == 4 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void broadcast(void *data, int bytes) { MPI_Bcast(data, bytes, MPI_BYTE, 0, MPI_COMM_WORLD); }

static void gather(void *own, int bytes, void *all) {
	MPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
}
*/
import "C"

import "unsafe"

// No call returns an error, since MPI's default is to end the whole job on one. No slice may be empty.

var errNotBuilt error

func start() (rank, size, localRank int) {
	var r, s, l C.int
	C.start(&r, &s, &l)
	return int(r), int(s), int(l)
}

func finish() { C.MPI_Finalize() }

// sum replaces values with their sums over all processes.
func sum[T float32 | float64](values []T) {
	C.sum(unsafe.Pointer(&values[0]), C.int(len(values)), C.int(unsafe.Sizeof(values[0])))
}

// broadcast replaces data with that of process 0.
func broadcast(data []byte) { C.broadcast(unsafe.Pointer(&data[0]), C.int(len(data))) }

// gather joins the processes' messages, which are of one length.
func gather(own []byte, processes int) []byte {
	all := make([]byte, processes*len(own))
	C.gather(unsafe.Pointer(&own[0]), C.int(len(own)), unsafe.Pointer(&all[0]))
	return all
}
