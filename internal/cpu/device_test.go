package cpu

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestTheCeilingPicksAnInstructionSet(t *testing.T) {
	available := simd.Available()
	for _, isa := range available {
		if got := widest(isa.Name).Name; got != isa.Name {
			t.Errorf("ceiling %s gives %s", isa.Name, got)
		}
	}
	for _, ceiling := range []string{"", simd.Names[0], "sse9"} {
		if got := widest(ceiling).Name; got != available[0].Name {
			t.Errorf("ceiling %q gives %s, want %s", ceiling, got, available[0].Name)
		}
	}
}

// goTest runs the short tests of the kernels and solvers in another build, and checks which instruction sets they met.
func goTest(t *testing.T, env, flags, want, unwanted []string) {
	if testing.Short() {
		t.Skip("builds the packages again")
	}
	t.Parallel()
	args := slices.Concat([]string{"test", "-short", "-v", "-vet=off"}, flags, []string{".", "./simd"})
	command := exec.Command("go", args...)
	command.Env = append(os.Environ(), append(env, "CGO_ENABLED=0")...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, output)
	}
	for _, isa := range slices.Concat(want, unwanted) {
		ran := strings.Contains(string(output), "--- PASS: TestSolversConform/"+isa)
		if ran != slices.Contains(want, isa) {
			t.Errorf("whether %s ran is %v", isa, ran)
		}
	}
}

func TestPureGoHasNoAssembly(t *testing.T) {
	flags := []string{"-tags=purego", "-run=SolversConform/./float32"}
	goTest(t, nil, flags, []string{"go"}, []string{"avx512", "avx2", "neon"})
}

func TestNEONUnderEmulation(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH == "arm64" {
		t.Skip("for Linux machines without NEON")
	}
	if _, err := exec.LookPath("qemu-aarch64"); err != nil {
		testenv.Missing(t, "qemu-aarch64", "apt-get install qemu-user")
	}
	// The kernels are compared with their twins in both types. The solvers above them are the same on any machine.
	flags := []string{"-exec=qemu-aarch64", "-run=Conform|Twins|Activate", "-skip=Conform/neon/float64|Conform/go"}
	goTest(t, []string{"GOARCH=arm64"}, flags, []string{"neon"}, nil)
}
