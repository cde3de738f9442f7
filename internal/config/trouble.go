package config

import (
	"log/slog"
	"sync"
)

var troubled sync.Map // names of devices

// TroubleLevel returns the level at which to log a failure on a GPU that we work around. One cause
// may fail every solver in every layer, so only a device's first failure is a warning.
func TroubleLevel(device string) slog.Level {
	if _, repeat := troubled.LoadOrStore(device, true); repeat {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}
