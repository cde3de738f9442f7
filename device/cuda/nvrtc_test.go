//go:build linux && cgo

package cuda_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/findconv/findconv/device/cuda"
	"github.com/findconv/findconv/internal/testkit/gputest"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

// installNVRTC builds a stand-in for NVRTC and its builtins in a directory that is off the loader's path.
func installNVRTC(t *testing.T, major int, archs string) string {
	t.Helper()
	if _, err := exec.LookPath("gcc"); err != nil {
		testenv.Missing(t, "gcc", "apt-get install gcc")
	}
	const minor = 99 // that no real one in this process has
	dir := t.TempDir()
	for _, name := range []string{
		fmt.Sprint("libnvrtc.so.", major), fmt.Sprintf("libnvrtc-builtins.so.%d.%d", major, minor),
	} {
		build := exec.Command("gcc", "-shared", "-fPIC", "-Wl,-soname,"+name, "-o", filepath.Join(dir, name),
			fmt.Sprint("-DMAJOR=", major), fmt.Sprint("-DMINOR=", minor), "-DARCHS="+archs, "testdata/nvrtc.c", "-ldl")
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	return dir
}

func TestTheNVRTCThatSuitsTheCardsCompiles(t *testing.T) {
	nvrtc13, nvrtc12 := installNVRTC(t, 13, "75,80,86,90,100,120"), installNVRTC(t, 12, "50,70,75,80,86")
	both := []string{nvrtc13, nvrtc12}
	for _, c := range []struct {
		dirs, cards   []string
		version, want string // what is compiled for the first card, or "" if it is refused
	}{
		{both, []string{"sm_86"}, "13", "sm_86"},
		{both, []string{"sm_70"}, "12", "sm_70"},
		{both, []string{"sm_86", "sm_70"}, "12", "sm_86"},
		{both, []string{"sm_90", "sm_70"}, "13", "sm_90"},
		{both, []string{"sm_103"}, "13", "compute_100"},
		{both, []string{"sm_130"}, "13", "compute_120"},
		{both, []string{"sm_35"}, "13", ""},
		{both, []string{"sm_090"}, "13", ""},
		{both, []string{"gfx90a"}, "13", ""},
		{both[:1], []string{"sm_70"}, "13", ""},
		{both[1:], []string{"sm_90"}, "12", ""},
	} {
		compiler, err := cuda.CompilerFor(c.dirs, c.cards...)
		if err != nil {
			t.Fatal(err)
		}
		code, err := compiler.Compile("", c.cards[0])
		if !strings.HasPrefix(compiler.Version(), "nvrtc "+c.version) || string(code) != c.want {
			t.Errorf("for %v, %s gave %q and %v: want %q from %s", c.cards, compiler.Version(), code, err, c.want, c.version)
		}
		if c.want == "" && !strings.Contains(fmt.Sprint(err), "unsupported target") {
			t.Errorf("for %v the error is %v", c.cards, err)
		}
	}
}

func TestTheRealNVRTCGivesPTXForANewerCard(t *testing.T) {
	if testing.Short() {
		t.Skip("runs NVIDIA's compiler")
	}
	compiler, err := gputest.RealCompiler(t, "sm_900").Platform().Compiler()
	if err != nil {
		t.Fatal(err)
	}
	code, err := compiler.Compile(`extern "C" __global__ void nothing() {}`, "sm_900")
	// The driver reads PTX up to a terminator.
	if err != nil || !bytes.Contains(code, []byte(".entry nothing")) || !bytes.HasSuffix(code, []byte{0}) {
		t.Errorf("got %q and %v", code, err)
	}
}
