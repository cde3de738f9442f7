package gputest

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/pkg/errors"
)

const libraryName = "double.so"

// keptDir holds what is slow to compile, by content, from one run of the tests to the next.
var keptDir = filepath.Join(os.TempDir(), fmt.Sprint("findconv-gputest-", os.Getuid()))

// buildArgs link libstdc++ in: once the system's is loaded, a ROCm that needs a newer one cannot be.
var buildArgs = []string{
	"-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", "-fcf-protection=none",
	"-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL", "-Wl,-Bsymbolic",
	"-D__HIP_PLATFORM_AMD__", "runtime.cpp", "compiler.cpp", "miopen.cpp", "-o", libraryName, "-ldl",
}

//go:embed double
var sources embed.FS

// buildDouble returns the directory of the double's library, which also takes the kernels
// that it compiles. It is named for the sources' content, and outlives the test.
func buildDouble(t testing.TB) string {
	t.Helper()
	DebianHIP(t)
	if _, err := exec.LookPath("g++"); err != nil {
		testenv.Missing(t, "g++", "apt-get install g++")
	}
	dir, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

var buildOnce = sync.OnceValues(func() (string, error) {
	files, _ := fs.Glob(sources, "double/*") // an embedded tree cannot fail
	hash := sha256.New()
	fmt.Fprint(hash, buildArgs)
	for _, file := range files {
		text, _ := sources.ReadFile(file)
		hash.Write(text)
	}
	root := filepath.Join(keptDir, "double")
	dir := filepath.Join(root, fmt.Sprintf("%.8x", hash.Sum(nil)))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", errors.WithStack(err)
	}
	scratch, err := os.MkdirTemp(root, "building")
	if err != nil {
		return "", errors.WithStack(err)
	}
	defer os.RemoveAll(scratch)
	return dir, buildInto(dir, scratch)
})

func buildInto(dir, scratch string) error {
	if err := os.CopyFS(scratch, sources); err != nil {
		return errors.WithStack(err)
	}
	compile := exec.Command("g++", buildArgs...)
	compile.Dir = filepath.Join(scratch, "double")
	if output, err := compile.CombinedOutput(); err != nil {
		return errors.Wrapf(err, "building the HIP test double:\n%s", output)
	}
	// Another package's tests may have got there first.
	if err := os.Rename(compile.Dir, dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return errors.WithStack(err)
	}
	return nil
}
