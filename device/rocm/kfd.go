//go:build linux && cgo

package rocm

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// kfd is where the amdgpu driver shows its compute interface. It tells of GPUs with no help from ROCm.
type kfd struct {
	device string // the file that ROCm opens
	nodes  string // a directory with one for each processor, CPU or GPU
}

var systemKFD = kfd{"/dev/kfd", "/sys/class/kfd/kfd/topology/nodes"}

// targets lists the driver's GPUs. One that this process may not look at has the zero Target.
func (k kfd) targets() (targets []kernel.Target) {
	files, _ := filepath.Glob(filepath.Join(k.nodes, "*", "properties")) // fails only on a bad pattern
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			targets = append(targets, kernel.Target{})
			continue
		}
		properties := map[string]int{}
		for line := range strings.Lines(string(text)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			properties[name], _ = strconv.Atoi(value)
		}
		if properties["simd_count"] > 0 {
			targets = append(targets, nodeTarget(properties["gfx_target_version"], properties["simd_count"]))
		}
	}
	return targets
}

// nodeTarget takes a version such as 90010, for gfx90a. An old driver gives none.
func nodeTarget(version, simds int) kernel.Target {
	const simdsPerUnit = 4
	target, err := parseTarget(fmt.Sprintf("gfx%d%x%x", version/10000, version/100%100, version%100))
	if err == nil {
		target.ComputeUnits = simds / simdsPerUnit
	}
	return target
}

// whyNoCards tells a machine with no GPU from one whose GPU cannot be used. HIP says the same of both.
func (k kfd) whyNoCards() error {
	file, err := os.OpenFile(k.device, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.Wrapf(driver.ErrNoDevice, "there is no %s (with an AMD GPU, load the amdgpu driver, "+
			"and give a container --device /dev/kfd --device /dev/dri)", k.device)
	case err != nil:
		return errors.Wrap(err,
			"no access to the AMD GPU (add this user to the render and video groups, and log in again)")
	}
	file.Close()

	var archs []string
	for _, target := range k.targets() {
		archs = append(archs, cmp.Or(target.Arch, "an unknown GPU"))
	}
	if variable := hidingVariable(len(archs)); variable != "" {
		return errors.Wrapf(driver.ErrNoDevice, "HIP sees no GPU (%s hides them all)", variable)
	}
	if len(archs) == 0 {
		return errors.Wrap(driver.ErrNoDevice, "HIP sees no GPU (nor does the amdgpu driver list one for computing)")
	}
	return errors.Errorf("HIP does not start on %s (see that rocminfo lists it, that this ROCm supports it "+
		"or HSA_OVERRIDE_GFX_VERSION names a near relative, and that /dev/dri/renderD* can be opened)",
		strings.Join(archs, ", "))
}

// hidingVariable returns a variable that lets HIP see none of so many GPUs, if one does. Each is a list
// of indices or unique IDs, which ends at the first that names no GPU.
func hidingVariable(count int) string {
	for _, name := range []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"} {
		value, set := os.LookupEnv(name)
		first, _, _ := strings.Cut(value, ",")
		index, err := strconv.Atoi(first)
		namesOne := err == nil && 0 <= index && index < count || strings.HasPrefix(first, "GPU-")
		if set && !namesOne {
			return name
		}
	}
	return ""
}
