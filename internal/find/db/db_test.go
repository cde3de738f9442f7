package db

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/pkg/errors"
)

var (
	device = driver.DeviceInfo{
		Model: "Example GPU", Target: "gfx90a:sramecc+:xnack-", Threads: 104, Compiler: "hiprtc 6.2",
	}
	problem = conv.Problem{
		Pass: conv.BackwardData, Precision: conv.BF16, N: 8, C: 64, K: 32, Groups: 2,
		In: conv.Axes{1, 56, 28}, Filter: conv.Axes{1, 3, 3}, Out: conv.Axes{1, 28, 26},
		Pad: conv.Axes{0, 1, 1}, Stride: conv.Axes{1, 2, 1}, Dilation: conv.Axes{1, 1, 2},
		Epilogue: conv.Epilogue{Bias: true, Rectify: true, Slope: 0.1},
	}
	product = gemm.Geometry{
		Type: conv.Float64, M: 5, N: 6, K: 7, TransA: true, LDA: 8, LDB: 9, LDC: 10, Batch: 2, StrideB: 70, StrideC: 50,
	}
)

// version1 is what testdata/v1 holds. Those files must open in every release: never write them again.
var version1 = []Record{
	{Find, KeyOfConv(device, problem, false), []Entry{
		{Solver: "first", Version: 2, Params: "tile=64x32", Status: Verified, Time: 41500, Tuned: true},
		{Solver: "second", Version: 1, Status: Timed, Time: time.Millisecond},
		{Solver: "third", Version: 1, Status: OverBudget, Budget: 250 * time.Millisecond},
		{Solver: "fourth", Version: 1, Status: Skipped},
		{Solver: "fifth", Version: 1, Status: Failed, Detail: "out of device memory"},
		{Solver: "sixth", Version: 1, Status: Wrong, Detail: "relative error is 1"},
	}},
	{
		Perf, KeyOfConv(device, problem, false), []Entry{
			{Solver: "first", Version: 2, Params: "tile=64x32", Status: Verified, Time: 41500, Tuned: true},
		},
	},
	{
		Find, KeyOfGEMM(device, product, true), []Entry{
			{Solver: "gemm split=2", Params: "split=2", Status: Verified, Time: 7000},
		},
	},
}

const exportV1 = "testdata/v1/export.json"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func filled(t *testing.T, records ...Record) Dir {
	t.Helper()
	dir := Dir(t.TempDir())
	for _, r := range records {
		if err := dir.Put(r); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestVersion1Opens(t *testing.T) {
	dir, table := Dir("testdata/v1"), must(OpenExport(exportV1))
	for _, want := range version1 {
		same(t, "in the directory", dir.Get(want.Kind, want.Key), want)
		same(t, "in the export", table.Get(want.Kind, want.Key), want)
	}
	near := problem
	near.N++
	same(t, "nearby in the directory", dir.Nearby(KeyOfConv(device, near, false)), version1[:1])
	same(t, "nearby in the export", table.Nearby(KeyOfConv(device, near, false)), version1[:1])
}

func TestExportKeepsEverything(t *testing.T) {
	records, unread, err := filled(t, version1...).Records()
	same(t, "unread files and error", []any{unread, err}, []any{0, nil})
	same(t, "records", must(ParseExport(Export(records))), version1)
	same(t, "none", must(ParseExport(Export(nil))), []Record{})
}

func TestPutKeepsOtherSolversAndWrongOnes(t *testing.T) {
	key := version1[0].Key
	dir := filled(t, version1[0], Record{Find, key, []Entry{
		{Solver: "second", Version: 1, Status: Verified, Time: 9},
		{Solver: "sixth", Version: 1, Status: Verified, Time: 1},
	}})
	var got []string
	for _, e := range dir.Get(Find, key).Entries {
		got = append(got, e.Solver+" "+string(e.Status))
	}
	same(t, "entries", strings.Join(got, ", "),
		"second verified, first verified, third over-budget, fourth skipped, fifth failed, sixth wrong")
}

func TestBadExportIsRefused(t *testing.T) {
	good := must(os.ReadFile(exportV1))
	for _, row := range []struct{ old, new, want string }{
		{`"version":1`, `"version":2`, "newer release"},
		{exportFormat, "other", `its format is "other"`},
		{"]}\n", "", "not a findconv-database file"},
		{`"kind":"perf"`, `"kind":"../../etc"`, `record 2: damaged findconv-database file: kind is "../../etc"`},
		{`"n":8`, `"n":-8`, "sizes of at least 1"},
		{`"stride":[1,2,1]`, `"stride":[1,0,1]`, "sizes of at least 1"},
		{`"n":8`, `"n":"8"`, "cannot unmarshal"},
		{`"ns":7000`, `"ns":-1`, "record 3"},
		{`"skipped"`, `"best"`, `status is "best"`},
		{`"first"`, `"\u001b[2J"`, "not printable"},
		{`tile=64x32`, strings.Repeat("x", 600), "at most 512 bytes"},
		{`"records":[`, `"records":[null,`, "record 1"},
	} {
		_, err := ParseExport(bytes.Replace(good, []byte(row.old), []byte(row.new), 1))
		if err == nil || !strings.Contains(err.Error(), row.want) {
			t.Errorf("with %.30s: error is %v, want %s", row.new, err, row.want)
		}
	}
}

func TestRecordCannotNameAPath(t *testing.T) {
	const escape = "../../../../escape"
	r := version1[0]
	r.Key.Device, r.Key.Type, r.Key.Conv.Pass = DeviceKey{escape, escape, -1, escape}, escape, escape
	r.Entries = []Entry{{Solver: escape, Params: escape, Status: Verified}}
	checkPath(t, r)
	same(t, "stored", filled(t, r).Get(Find, r.Key), r)
}

func checkPath(t *testing.T, r Record) {
	const dir = Dir("cache")
	name := must(filepath.Rel(dir.root(r.Kind), dir.path(r.Kind, r.Key)))
	if !ourFile.MatchString(filepath.ToSlash(name)) {
		t.Errorf("%+v goes to %s", r, name)
	}
}

func TestCleanRemovesOnlyItsOwn(t *testing.T) {
	dir := filled(t, version1...)
	newer := dir.path(Perf, version1[1].Key)
	kept := []string{newer, filepath.Join(string(dir), "notes.json"), filepath.Join(filepath.Dir(newer), "notes.json")}
	for _, path := range append(kept, dir.path(Find, version1[0].Key)+".CUT.tmp") {
		text := map[bool]string{true: `{"format":"findconv-record","version":2}`}[path == newer]
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if err := dir.Put(version1[1]); !errors.Is(err, ErrNewer) {
		t.Errorf("over a newer file, the error is %v", err)
	}
	removed, left, err := dir.Clean()
	same(t, "removed, newer and error", []any{removed, left, err}, []any{3, 1, nil})
	same(t, "left in the find-db", len(must(os.ReadDir(dir.root(Find)))), 0)
	for _, path := range kept {
		must(os.Stat(path))
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var m Memory
	r := version1[0]
	for i := range 3 * MemoryRecords {
		r.Key.Conv.C = 1 + i/2
		r.Key.Conv.N = 1 + i%2
		m.Put(r)
		m.Put(r)
	}
	same(t, "records and families", []int{len(m.order), len(m.table.families)}, []int{MemoryRecords, MemoryRecords / 2})
	same(t, "the latest", m.Get(Find, r.Key), r)
}

func FuzzParseExport(f *testing.F) {
	f.Add(must(os.ReadFile(exportV1)))
	f.Add(Export(version1[2:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := ParseExport(data)
		if err != nil {
			return
		}
		same(t, "exported again", must(ParseExport(Export(records))), records)
		for _, r := range records {
			checkPath(t, r)
			nearby(r.Key, records)
		}
	})
}

func FuzzDecodeRecord(f *testing.F) {
	for _, r := range version1 {
		f.Add(must(os.ReadFile(Dir("testdata/v1").path(r.Kind, r.Key))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decodeRecord(data)
		if err != nil {
			return
		}
		checkPath(t, r)
		merged := r.Over(version1[0])
		same(t, "written again", must(decodeRecord(encode(recordFile{header{recordFormat, Version}, merged}))), merged)
	})
}
