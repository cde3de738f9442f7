package driver

// Backend is one maker's GPUs.
type Backend interface {
	// Open returns the GPU with the given index, the same Device each time. The
	// error says what to do, and is ErrNoDevice if the machine has no such GPU.
	Open(index int) (Device, error)
}

var backends = map[string]Backend{}

// Register makes a backend known by the prefix of its devices' names. A binding
// calls it from init, and so exports nothing that a user would not call.
func Register(name string, b Backend) { backends[name] = b }

// BackendNamed returns a registered backend, or nil.
func BackendNamed(name string) Backend { return backends[name] }
