package gpu_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestImportRules(t *testing.T) {
	const module = "github.com/findconv/findconv/"
	for _, rule := range []struct{ from, links, never string }{
		{"internal/gpu/...", "internal/driver", "internal/cpu"},
		{"device/...", "internal/gpu", "internal/cpu"},
		{"op", "internal/gpu", "internal/driver/conformance"},
		{"op", "internal/gpu", "internal/testkit"},
	} {
		output, err := exec.Command("go", "list", "-deps", module+rule.from).Output()
		linked := strings.Fields(string(output))
		if err != nil || !slices.Contains(linked, module+rule.links) {
			t.Fatalf("listing what %s links gave %v, and no %s", rule.from, err, rule.links)
		}
		for _, name := range linked {
			if strings.HasPrefix(name+"/", module+rule.never+"/") {
				t.Errorf("%s links %s", rule.from, name)
			}
		}
	}
}
