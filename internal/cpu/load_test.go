package cpu

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/findconv/findconv/internal/driver"
)

func TestWaitingForACoreCountsAsLoad(t *testing.T) {
	// read takes the milliseconds that each thread has run and waited.
	read := func(threads ...[2]int) map[string]threadTimes {
		files := fstest.MapFS{"ended/stat": {}}
		for i, ms := range threads {
			files[fmt.Sprint(i, "/schedstat")] = &fstest.MapFile{Data: fmt.Appendln(nil, ms[0]*1e6, ms[1]*1e6, 7)}
		}
		dir := filepath.Join(t.TempDir(), "task")
		if err := os.CopyFS(dir, files); err != nil {
			t.Fatal(err)
		}
		return readThreadTimes(dir)
	}
	before := read([2]int{500, 900}, [2]int{100, 0})
	for _, c := range []struct {
		name  string
		after map[string]threadTimes
		want  bool
	}{
		{"load in the past", read([2]int{540, 901}, [2]int{140, 1}), false},
		{"one shared core", read([2]int{540, 900}, [2]int{125, 25}), true},
		{"a new thread that hardly ran", read([2]int{540, 900}, [2]int{140, 0}, [2]int{1, 35}), false},
		{"another system", readThreadTimes(filepath.Join(t.TempDir(), "none")), false},
	} {
		if got := keptWaiting(before, c.after); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

// With one thread, a goroutine that yields is always in the queue while the test runs.
func TestOtherGoroutinesCountAsLoad(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var done atomic.Bool
	defer done.Store(true)
	go func() {
		for !done.Load() {
			runtime.Gosched()
		}
	}()
	watch := Open().(driver.Shared).WatchLoad()
	for range 10 {
		watch.Sample()
	}
	if !watch.Busy() {
		t.Error("the watch saw no load")
	}
}
