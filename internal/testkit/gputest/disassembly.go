package gputest

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/findconv/findconv/internal/gpu"
	"github.com/findconv/findconv/internal/gpu/hsaco"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// Disassemble returns the instructions of a kernel that was compiled for an AMD architecture.
func Disassemble(t testing.TB, arch string, object *gpu.CodeObject) string {
	t.Helper()
	// The disassembler is older than gfx950, which encodes the instructions that it shares with gfx942 alike.
	if arch == "gfx950" {
		arch = "gfx942"
	}
	objdump := exec.Command(filepath.Join(testenv.Tool(t, "rocm"), "bin", "llvm-objdump"),
		"--mcpu="+arch, "--disassemble-symbols="+object.Spec.Entry(), "-")
	objdump.Stdin = bytes.NewReader(object.Code)
	text, err := objdump.CombinedOutput()
	if err != nil || !bytes.Contains(text, []byte("s_endpgm")) {
		t.Fatalf("disassembling %s: %v: %s", object.Spec.Name, err, text)
	}
	return string(text)
}

// Our kernels use buffer instructions for nothing else.
var scratchAccess = regexp.MustCompile(`\b(scratch|buffer)_(load|store)`)

// Spills reports whether a kernel keeps values in memory. The compiler sometimes reserves
// a few bytes there, and then finds registers for them after all.
func Spills(t testing.TB, arch string, object *gpu.CodeObject) bool {
	t.Helper()
	k, err := hsaco.Find(object.Code, object.Spec.Entry())
	if err != nil {
		t.Fatal(err)
	}
	return k.ScratchBytes > 0 && scratchAccess.MatchString(Disassemble(t, arch, object))
}
