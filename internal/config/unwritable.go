package config

import (
	"path/filepath"
	"sync"
)

var unwritable sync.Map // cache directories

// WarnUnwritable says that a cache directory cannot be written, once for each directory.
func WarnUnwritable(cacheDir string, cause error) {
	if _, said := unwritable.LoadOrStore(filepath.Clean(cacheDir), true); !said {
		Log().Warn("findconv: keeping what is found in memory; "+
			"set FINDCONV_CACHE_DIR to a directory that can be written",
			"error", cause.Error())
	}
}
