package gpu

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// echo is a compiler whose code is its target and its program.
type echo struct {
	version, option string
	compiles        atomic.Int64
	before          func(program string) error
}

func (e *echo) Version() string         { return e.version }
func (e *echo) Parallelism() int        { return 4 }
func (e *echo) Options(string) []string { return []string{e.option} }

func (e *echo) Target(id string) (kernel.Target, error) {
	arch, _, _ := strings.Cut(id, ":")
	return kernel.Target{Arch: arch, WaveSize: 64}, nil
}

func (e *echo) Compile(program, id string) ([]byte, error) {
	e.compiles.Add(1)
	if e.before != nil {
		if err := e.before(program); err != nil {
			return nil, err
		}
	}
	return []byte(id + program), nil
}

func specNamed(name string) kernel.Spec { return kernel.Spec{Name: name, Threads: 64} }

// compiles loads the specs as a new process would, checks the code, and returns how many were compiled.
func compiles(t *testing.T, cache *Cache, compiler *echo, target string, specs ...kernel.Spec) int64 {
	t.Helper()
	before := compiler.compiles.Load()
	loader, _ := NewOffline(target, compiler, cache)
	kernels, err := loader.Load(specs...)
	if err != nil {
		t.Fatal(err)
	}
	for i, k := range kernels {
		if code := k.(*CodeObject).Code; !bytes.HasSuffix(code, []byte(specs[i].Program(loader.Target()))) {
			t.Errorf("%s has the code %q", specs[i].Name, code)
		}
	}
	return compiler.compiles.Load() - before
}

func cacheFiles(root string) []string {
	files, _ := filepath.Glob(filepath.Join(root, "kernels", "*"))
	return files
}

func TestAllThatDecidesTheCodeIsInTheKey(t *testing.T) {
	root, base := t.TempDir(), specNamed("a")
	specs := slices.Repeat([]kernel.Spec{base}, 6)
	specs[1].Name, specs[2].Sources, specs[3].Template = "b", []string{";"}, []string{"1"}
	specs[4].Defines, specs[5].Threads = []string{"A=1"}, 128
	for i, c := range []struct {
		compiler *echo
		target   string
		want     int64
	}{
		{&echo{}, "gfx90a:xnack-", 6},
		{&echo{}, "gfx90a:xnack-", 0},
		{&echo{}, "gfx90a:xnack+", 6},
		{&echo{version: "7"}, "gfx90a:xnack-", 6},
		{&echo{option: "-O2"}, "gfx90a:xnack-", 6},
		// Code for the bare name serves every feature, and not the other way round.
		{&echo{}, "gfx90a", 6},
		{&echo{}, "gfx90a:sramecc+:xnack-", 0},
	} {
		if got := compiles(t, NewCache(root), c.compiler, c.target, specs...); got != c.want {
			t.Errorf("step %d compiled %d kernels, want %d", i, got, c.want)
		}
	}
}

func TestASpoiledFileIsReplaced(t *testing.T) {
	other := t.TempDir()
	compiles(t, NewCache(other), &echo{}, "gfx90a", specNamed("other"))
	for name, spoil := range map[string]func([]byte) []byte{
		"empty":   func([]byte) []byte { return nil },
		"torn":    func(file []byte) []byte { return file[:len(file)-1] },
		"flipped": func(file []byte) []byte { file[len(file)-3] ^= 1; return file },
		"newer": func(file []byte) []byte {
			return bytes.Replace(file, []byte("kernel 1"), []byte("kernel 2"), 1)
		},
		"another key": func([]byte) []byte { file, _ := os.ReadFile(cacheFiles(other)[0]); return file },
	} {
		root := t.TempDir()
		compiles(t, NewCache(root), &echo{}, "gfx90a", specNamed("a"))
		path := cacheFiles(root)[0]
		file, _ := os.ReadFile(path)
		if err := os.WriteFile(path, spoil(file), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, want := range []int64{1, 0} {
			if got := compiles(t, NewCache(root), &echo{}, "gfx90a", specNamed("a")); got != want {
				t.Errorf("%s: compiled %d kernels, want %d", name, got, want)
			}
		}
	}
}

func TestTheLongestUnusedAreEvicted(t *testing.T) {
	root := t.TempDir()
	compiles(t, NewCache(root), &echo{}, "gfx90a", specNamed("a"), specNamed("b"), specNamed("c"))
	var size int64
	for _, path := range cacheFiles(root) {
		info, _ := os.Stat(path)
		size = info.Size()
		os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))
	}
	small := NewCache(root)
	small.limit = 3*size + size/2
	compiles(t, small, &echo{}, "gfx90a", specNamed("a"), specNamed("c"))
	compiles(t, small, &echo{}, "gfx90a", specNamed("d"))
	got := compiles(t, NewCache(root), &echo{}, "gfx90a", specNamed("a"), specNamed("c"), specNamed("d"))
	if got != 0 || len(cacheFiles(root)) != 3 {
		t.Errorf("%d of those in use were evicted, and %d files are left of 3", got, len(cacheFiles(root)))
	}
}

func TestAnUnwritableCacheCostsOneWarning(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cache := NewCache(file)
	for _, want := range []int64{2, 0} {
		if got := compiles(t, cache, &echo{}, "gfx90a", specNamed("a"), specNamed("b")); got != want {
			t.Errorf("compiled %d kernels, want %d", got, want)
		}
	}
	if strings.Count(log.String(), "level=WARN") != 1 || cache.Err() == nil {
		t.Errorf("the error is %v, and the log:\n%s", cache.Err(), &log)
	}
}

func TestAKeyIsCompiledOnceAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[string, int]
		var made atomic.Int64
		var asking sync.WaitGroup
		release := make(chan struct{})
		slow := func() (int, error) { <-release; return int(made.Add(1)), nil }
		asking.Go(func() { m.get("slow", slow) })
		synctest.Wait()
		for range 8 {
			asking.Go(func() {
				if got, _ := m.get("slow", slow); got != 1 {
					t.Errorf("got value number %d", got)
				}
			})
		}
		if got, _ := m.get("quick", func() (int, error) { return 7, nil }); got != 7 {
			t.Errorf("got %d", got)
		}
		close(release)
		asking.Wait()
	})
}

func TestAFailedCompileIsNotRemembered(t *testing.T) {
	compiler, cache := &echo{before: func(string) error { return errors.New("the log") }}, NewCache(t.TempDir())
	loader, _ := NewOffline("gfx90a", compiler, cache)
	if _, err := loader.Load(specNamed("a")); fmt.Sprint(err) != "compiling a[] for gfx90a: the log" {
		t.Errorf("the error is %v", err)
	}
	compiler.before = nil
	if got := compiles(t, cache, compiler, "gfx90a", slices.Repeat([]kernel.Spec{specNamed("a")}, 20)...); got != 1 {
		t.Errorf("compiled %d times", got)
	}
}
