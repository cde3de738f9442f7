package find

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestKeyHoldsTheWholeRequest(t *testing.T) {
	for name, change := range map[string]func(r *Request, d *fakeDevice){
		"pass":         func(r *Request, _ *fakeDevice) { r.Problem.Pass = conv.BackwardWeights },
		"type":         func(r *Request, _ *fakeDevice) { r.Problem.Type = conv.Float64 },
		"precision":    func(r *Request, _ *fakeDevice) { r.Problem.Precision = conv.BF16 },
		"channels":     func(r *Request, _ *fakeDevice) { r.Problem.C++ },
		"filters":      func(r *Request, _ *fakeDevice) { r.Problem.K++ },
		"groups":       func(r *Request, _ *fakeDevice) { r.Problem.Groups++ },
		"filter":       func(r *Request, _ *fakeDevice) { r.Problem.Filter[2]++ },
		"output":       func(r *Request, _ *fakeDevice) { r.Problem.Out[2]++ },
		"pad":          func(r *Request, _ *fakeDevice) { r.Problem.Pad[1]++ },
		"stride":       func(r *Request, _ *fakeDevice) { r.Problem.Stride[1]++ },
		"dilation":     func(r *Request, _ *fakeDevice) { r.Problem.Dilation[1]++ },
		"bias":         func(r *Request, _ *fakeDevice) { r.Problem.Bias = true },
		"activation":   func(r *Request, _ *fakeDevice) { r.Problem.Rectify = true },
		"determinism":  func(r *Request, _ *fakeDevice) { r.Deterministic = true },
		"model":        func(_ *Request, d *fakeDevice) { d.info.Model += "X" },
		"target":       func(_ *Request, d *fakeDevice) { d.info.Target += "X" },
		"threads":      func(_ *Request, d *fakeDevice) { d.info.Threads++ },
		"compiler":     func(_ *Request, d *fakeDevice) { d.info.Compiler += ".1" },
		"its version":  func(_ *Request, d *fakeDevice) { d.solver("steady").info.Version++ },
		"another's":    func(_ *Request, d *fakeDevice) { d.solver("hopeful").info.Version++ },
		"a new solver": func(_ *Request, d *fakeDevice) { d.add("new", ms, ms) },
	} {
		d, dir, r := newFake(), t.TempDir(), Request{Problem: layer}
		d.info.Host = false
		mustFind(t, d.finder(dir), d, r)
		d.info.Name = "fake:1"
		expect(t, "on a twin device", mustFind(t, d.finder(dir), d, r).Source, FromDB)
		change(&r, d)
		expect(t, "after a change of "+name, mustFind(t, d.finder(dir), d, r).Source, FromSearch)
		expect(t, "and again", mustFind(t, d.finder(dir), d, r).Source, FromDB)
	}
}

func TestOneSearchServesEveryPrecisionOnACPU(t *testing.T) {
	d, dir, p := newFake(), t.TempDir(), layer
	mustFind(t, d.finder(dir), d, Request{})
	p.Precision = conv.FP16
	if c, err := d.finder(dir).Find(t.Context(), d, Request{Problem: p}); err != nil || c.Source != FromDB {
		t.Errorf("the source is %q, error %v", c.Source, err)
	}
}

func TestUnverifiedStaticSolverDoesNotForceEndlessSearches(t *testing.T) {
	d, dir := newFake(), t.TempDir()
	d.solver("steady").takes = ms
	mustFind(t, d.finder(dir), d, Request{Mode: findmode.Hybrid})
	d.solver("steady").takes, d.solver("steady").info.Version = 3*ms, 2
	for _, want := range []string{"steady search", "steady db"} {
		expect(t, "choice", summary(mustFind(t, d.finder(dir), d, Request{}).Outcome), want)
	}
}

func TestNearbyRecords(t *testing.T) {
	unpadded := problemOf(conv.Layer{X: []int{2, 2, 7, 7}, W: []int{2, 2, 3, 3}, Groups: 1}, conv.Forward)
	for _, row := range []struct {
		name    string
		mode    findmode.Mode
		problem conv.Problem
		want    string
	}{
		{"twice the size", 5, sized(4, 12, 12), "steady db"},
		{"half the size", 6, sized(1, 3, 3), "steady db"},
		{"a far batch", 5, sized(5, 6, 6), "steady search"},
		{"a far width", 5, sized(2, 6, 13), "steady search"},
		{"other padding", 5, unpadded, "steady search"},
		{"where the solver does not apply", 5, sized(2, 6, 11), "hopeful search"},
		{"FAST", 2, sized(2, 7, 7), "hopeful heuristic"},
		{"HYBRID", 3, sized(2, 7, 7), "static search"},
	} {
		t.Run(row.name, func(t *testing.T) {
			d, dir := newFake(), t.TempDir()
			d.solver("steady").applies = func(p conv.Problem) bool { return p.In[2] != 11 }
			mustFind(t, d.finder(dir), d, Request{Problem: sized(2, 6, 6)})
			c := mustFind(t, d.finder(dir), d, Request{Problem: row.problem, Mode: row.mode})
			expect(t, "choice", summary(c.Outcome), row.want)
		})
	}
}

func TestNearbyRecordNeverCompilesForTheSize(t *testing.T) {
	d, dir := newFake(), t.TempDir()
	mustFind(t, d.finder(dir), d, Request{Mode: findmode.Hybrid})
	expect(t, "solver", mustFind(t, d.finder(dir), d, Request{Problem: sized(1, 7, 7)}).Solver, "steady")
}

func TestNearbyRecordOfTheSystem(t *testing.T) {
	d := newFake()
	c := mustFind(t, d.finder(t.TempDir(), systemVar, exported(t, step{})), d, Request{Problem: sized(2, 6, 6)})
	expect(t, "result", resultOf(d, c), result{"steady db", "", 5})
	expect(t, "time", c.Time, 6*ms)
}

func TestManyImageSizesShareFewSearches(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for name, l := range map[string]conv.Layer{
		"plain":     {W: []int{1, 1, 3, 3}, Pad: []int{1, 1}},
		"automatic": {W: []int{1, 1, 3, 3}, Stride: []int{2, 2}, AutoPad: conv.SameUpper},
		"patches":   {W: []int{1, 1, 4, 4}, Stride: []int{4, 4}},
		"upsample":  {W: []int{1, 1, 2, 2}, Stride: []int{2, 2}, Transposed: true},
	} {
		d, dir := newFake(), t.TempDir()
		f := d.finder(dir)
		for range 200 {
			l.X, l.Groups = []int{1, 1, 200 + rng.IntN(201), 200 + rng.IntN(201)}, 1
			mustFind(t, f, d, Request{Problem: problemOf(l, conv.Forward)})
		}
		expect(t, name+" searches", len(files(t, dir)), 1)
	}
}

func TestDamagedFileIsAMissAndIsReplaced(t *testing.T) {
	other := t.TempDir()
	d := newFake()
	mustFind(t, d.finder(other), d, Request{Problem: layer.As(conv.BackwardData)})
	replace := func(old, new string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(new)) }
	}
	for name, damage := range map[string]func([]byte) []byte{
		"torn":           func(data []byte) []byte { return data[:len(data)/2] },
		"empty":          func([]byte) []byte { return nil },
		"zeros":          func(data []byte) []byte { return make([]byte, len(data)) },
		"huge":           func(data []byte) []byte { return append(data, bytes.Repeat([]byte(" "), 2<<20)...) },
		"null":           func([]byte) []byte { return []byte("null") },
		"foreign":        func([]byte) []byte { return []byte(`{"format":"other","version":9}`) },
		"another key":    func([]byte) []byte { return read(t, files(t, other)[0]) },
		"unknown solver": replace(`"steady"`, `"../../bin/sh"`),
		"foreign params": replace(`"params":""`, `"params":"tile=1e9"`),
		"unverified":     replace(`"verified"`, `"timed"`),
	} {
		t.Run(name, func(t *testing.T) {
			log, dir := captureLog(t), t.TempDir()
			mustFind(t, d.finder(dir), d, Request{})
			path := files(t, dir)[0]
			write(t, path, damage(read(t, path)))
			expect(t, "choice", summary(mustFind(t, d.finder(dir), d, Request{}).Outcome), "steady search")
			expect(t, "next choice", summary(mustFind(t, d.finder(dir), d, Request{}).Outcome), "steady db")
			expect(t, "log", log.String(), "")
		})
	}
}

func TestNewerReleasesFileIsKept(t *testing.T) {
	log, d, dir := captureLog(t), newFake(), t.TempDir()
	mustFind(t, d.finder(dir), d, Request{})
	write(t, files(t, dir)[0], []byte(`{"format":"findconv-record","version":2,"entries":"of another type"}`))
	before := contents(t, dir)
	for _, enforce := range []string{"NONE", "DB_UPDATE", "DB_CLEAN"} {
		expect(t, enforce, mustFind(t, d.finder(dir, enforceVar, enforce), d, Request{}).Source, FromSearch)
	}
	expect(t, "the cache", contents(t, dir), before)
	expect(t, "warnings, from the two that write", strings.Count(log.String(), "newer release"), 2)
}

func TestSystemDatabaseCannotForceParameters(t *testing.T) {
	system := exported(t, tuned[0])
	write(t, system, bytes.ReplaceAll(read(t, system), []byte("tile=4"), []byte("tile=3 -DX=$(reboot)")))
	for _, mode := range []findmode.Mode{1, 2, 3, 5, 6, 7} {
		for _, p := range []conv.Problem{layer, sized(1, 7, 7)} {
			d := newFake()
			log := captureLog(t) // the fake panics at parameters that it does not list, which would warn
			c := mustFind(t, d.finder(t.TempDir(), systemVar, system, onlyVar, "steady"), d,
				Request{Problem: p, Mode: mode})
			expect(t, "parameters", c.Params, driver.Params(""))
			expect(t, "log", log.String(), "")
		}
	}
}

func TestUnreadableSystemDatabaseWarnsOnce(t *testing.T) {
	torn := exported(t, step{})
	write(t, torn, read(t, torn)[:100])
	for _, path := range []string{torn, torn + ".missing", filepath.Dir(torn)} {
		log, d := captureLog(t), newFake()
		f := d.finder(t.TempDir(), systemVar, path)
		for _, pass := range conv.Passes {
			expect(t, "source", mustFind(t, f, d, Request{Problem: layer.As(pass)}).Source, FromSearch)
		}
		expect(t, "warnings", strings.Count(log.String(), "ignoring FINDCONV_SYSTEM_DB"), 1)
	}
}

// Permission bits do not stop root, so the directory is put under a file.
func TestUnwritableCache(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	write(t, file, nil)
	checkKeptInMemory(t, filepath.Join(file, "cache"))
}

func TestNoCacheDirectory(t *testing.T) {
	if !testenv.InChild() {
		testenv.Rerun(t, testenv.Self(t), "HOME=", "XDG_CACHE_HOME=", "LocalAppData=")
		return
	}
	t.Chdir(t.TempDir())
	checkKeptInMemory(t, "")
	if entries, _ := os.ReadDir("."); len(entries) > 0 {
		t.Errorf("wrote %v in the working directory", entries)
	}
}

func checkKeptInMemory(t *testing.T, dir string) {
	log, d := captureLog(t), newFake()
	f := d.finder(dir)
	for _, pass := range conv.Passes {
		mustFind(t, f, d, Request{Problem: layer.As(pass)})
	}
	clear(d.runs)
	expect(t, "again", resultOf(d, mustFind(t, f, d, Request{})), result{"steady search", "", 5})
	expect(t, "nearby", resultOf(d, mustFind(t, f, d, Request{Problem: sized(1, 7, 7)})), result{"steady db", "", 5})
	expect(t, "warnings", strings.Count(log.String(), "WARN"), 1)
	expect(t, "has an error", f.StoreErr() != nil, true)
}

func TestOldSearchesLeaveMemoryButNotTheDisk(t *testing.T) {
	if testing.Short() {
		t.Skip("writes a thousand files")
	}
	d := newFake()
	f := d.finder(t.TempDir())
	find := func(i int) string {
		p := layer
		p.Rectify, p.Slope = true, float64(i)/db.MemoryRecords
		return mustFind(t, f, d, Request{Problem: p}).Source
	}
	for i := range db.MemoryRecords + 1 {
		find(i)
	}
	expect(t, "the oldest", find(0), FromDB)
	expect(t, "the next", find(1), FromSearch)
}
