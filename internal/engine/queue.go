package engine

import "github.com/findconv/findconv/internal/driver"

// Queue is a graph's work that a device has not been seen to finish. A step whose
// result stays on the GPU leaves its work here, so that the host can go on to the
// next step's uploads and launches. The zero value is empty.
type Queue struct {
	device driver.Device
	stream driver.Stream // nil when empty

	workspace     driver.Buffer // shared, since a stream works in order
	workspaceSize int           // the most that a step has needed on a GPU, so that none waits for more
	read, written []*Array      // held, so that no cleanup frees them under a kernel
}

// Drain waits for the work, and gives back the stream and the workspace. If the work
// failed, all that it wrote is lost.
func (q *Queue) Drain() error {
	if q.stream == nil {
		return nil
	}
	err := q.stream.Wait()
	q.stream.Close()
	q.device.Free(q.workspace)
	for _, a := range q.read {
		a.queue = nil
		if err != nil && a.onHost {
			a.onGPU = false // its upload may not have ended
		}
	}
	for _, a := range q.written {
		if a.queue = nil; err != nil && !a.onHost {
			a.onGPU, a.lost = false, err
		}
	}
	clear(q.read)
	clear(q.written)
	*q = Queue{workspaceSize: q.workspaceSize, read: q.read[:0], written: q.written[:0]}
	return err
}

// open readies the queue for a device. A failure of another device's work shows when its results are read.
func (q *Queue) open(device driver.Device) (err error) {
	if q.device != device {
		_ = q.Drain()
	}
	if q.stream == nil {
		var stream driver.Stream
		if stream, err = device.Stream(); err == nil {
			q.device, q.stream = device, stream
		}
	}
	return err
}

// scratch returns a workspace.
func (q *Queue) scratch(bytes int) (driver.Buffer, error) {
	if bytes <= q.workspace.Size() {
		return q.workspace.Slice(0, bytes), nil
	}
	if q.workspace.Size() > 0 {
		if err := q.stream.Wait(); err != nil {
			return driver.Buffer{}, err
		}
		q.device.Free(q.workspace)
	}
	size := bytes
	if !q.device.Info().Host {
		size = max(bytes, q.workspaceSize)
		q.workspaceSize = size
	}
	var err error
	if q.workspace, err = allocate(q.device, size); err != nil {
		q.workspaceSize = 0
		return driver.Buffer{}, err
	}
	return q.workspace.Slice(0, bytes), nil
}
