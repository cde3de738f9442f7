// Package gomod gets the examples' data from Go modules, so that they need only Go.
package gomod

import (
	"encoding/json"
	"os"
	"os/exec"

	"github.com/pkg/errors"
)

// Dir returns the directory of a module@version, which it downloads if it is not cached.
func Dir(module string) (string, error) {
	download := exec.Command("go", "mod", "download", "-json", module)
	download.Dir = os.TempDir() // outside any module, whose go.sum it would change
	download.Stderr = os.Stderr
	output, runErr := download.Output()

	var result struct{ Dir, Error string }
	if err := json.Unmarshal(output, &result); err != nil && runErr == nil {
		return "", errors.Wrapf(err, "reading the answer of %q", download)
	}
	return result.Dir, errors.Wrapf(runErr, "%q failed: %s", download, result.Error)
}
