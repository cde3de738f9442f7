package safetensors

import (
	"bytes"
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func open(data []byte) (*File, error) { return Open(bytes.NewReader(data), int64(len(data))) }

func file(header string, data ...byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

func TestWhatIsWrittenIsReadAndNoPartOfItOpens(t *testing.T) {
	long := make([]float32, 1<<16+3) // more than one piece
	for i := range long {
		long[i] = float32(i)
	}
	var b bytes.Buffer
	if err := Write(&b, []Tensor{{"long", []int{len(long)}, long}, {"step", nil, []int64{7}}}, nil); err != nil {
		t.Fatal(err)
	}
	f, err := open(b.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Floats[float32](f, f.Entries["long"]); !slices.Equal(got, long) {
		t.Errorf("the floats differ, and the error is %v", err)
	}
	if got, err := Integers(f, f.Entries["step"]); !slices.Equal(got, []int64{7}) {
		t.Errorf("the integers are %v, and the error %v", got, err)
	}
	for size := 0; size < b.Len(); size += 1 + size/200 {
		if _, err := open(b.Bytes()[:size]); err == nil {
			t.Errorf("the first %d bytes open", size)
		}
	}
}

func TestAHeaderThatLiesIsAnErrorWithoutALargeAllocation(t *testing.T) {
	entry := func(shape, offsets string) string {
		return `{"dtype":"F32","shape":[` + shape + `],"data_offsets":[` + offsets + `]}`
	}
	one := func(shape, offsets string) []byte { return file(`{"w":`+entry(shape, offsets)+`}`, 0, 0, 0, 0) }
	const large = 16 << 20
	for want, data := range map[string][]byte{
		"claims a header of 1844": binary.LittleEndian.AppendUint64(nil, math.MaxUint64),
		"claims a header of 9000": binary.LittleEndian.AppendUint64(nil, 90_000_000),
		"invalid character":       file(string(make([]byte, large))),
		"only spaces":             file("{}{}"),
		"one JSON object":         file("null"),
		"cannot unmarshal":        file(`{"__metadata__":{"epoch":7}}`),
		"and 4 follow":            one("1000000000", "0,4000000000"),
		"and is given 4":          one("1000000000", "0,4"),
		"shape [-1 -1]":           one("-1,-1", "0,4"),
		"no tensor has":           one("4294967296,4294967296", "0,0"),
		"offsets are [4 0]":       one("1", "4,0"),
		"offsets are [-4 0]":      one("1", "-4,0"),
		"offsets are []":          one("1", ""),
		`"b" starts at 0`:         file(`{"a":`+entry("1", "0,4")+`,"b":`+entry("1", "0,4")+`}`, 0, 0, 0, 0),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := open(data)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one with %q", err, want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > large/16 {
			t.Errorf("%q: %d bytes were allocated", want, allocated)
		}
	}
}

func TestAnEntryOfAnUnknownTypeIsTolerated(t *testing.T) {
	if _, err := open(file(`{"w":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}}`, 0)); err != nil {
		t.Error(err)
	}
}
