package driver

// Shared is a Device that can tell when other work competes with its own.
type Shared interface {
	// WatchLoad starts a watch, which needs no closing.
	WatchLoad() LoadWatch
}

// LoadWatch covers a series of timings.
type LoadWatch interface {
	// Sample is called straight after each timing, and is quick.
	Sample()
	// Busy reports whether other work has taken enough of the device to spoil the timings.
	Busy() bool
}
