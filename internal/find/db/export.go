package db

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pkg/errors"
)

const exportFormat = "findconv-database"

// MaxExportBytes bounds an exported database: about 100,000 records.
const MaxExportBytes = 128 << 20

// Export returns records as one file, with a line for each. Its entries never expire: a system
// database cannot be updated, so an expired one would cost each new machine a search.
func Export(records []Record) []byte {
	lines := make([][]byte, len(records))
	for i, r := range records {
		r.Entries = slices.Clone(r.Entries)
		for j := range r.Entries {
			r.Entries[j].Busy, r.Entries[j].Expires = 0, 0
		}
		lines[i] = encode(r)
	}
	return fmt.Appendf(nil, "{\"format\":%q,\"version\":%d,\"records\":[\n%s\n]}\n",
		exportFormat, Version, bytes.Join(lines, []byte(",\n")))
}

// ParseExport reads what Export wrote. One bad record refuses the whole.
func ParseExport(data []byte) ([]Record, error) {
	var file struct {
		Records []checkedRecord `json:"records"`
	}
	if err := decode(data, exportFormat, &file); err != nil {
		if len(file.Records) > 0 {
			err = errors.Wrapf(err, "record %d", len(file.Records))
		}
		return nil, err
	}
	records := make([]Record, len(file.Records))
	for i, r := range file.Records {
		records[i] = Record(r)
	}
	return records, nil
}

// checkedRecord stops the decoder at the first bad record, before a file of them fills the memory.
type checkedRecord Record

func (r *checkedRecord) UnmarshalJSON(data []byte) error {
	if len(data) > maxRecordBytes {
		return errors.Errorf("record has %d bytes: the limit is %d", len(data), maxRecordBytes)
	}
	if err := json.Unmarshal(data, (*Record)(r)); err != nil {
		return err
	}
	return Record(*r).check()
}

// OpenExport reads an exported database into memory.
func OpenExport(path string) (*Table, error) {
	data, err := readFile(path, MaxExportBytes)
	if err != nil {
		return nil, err
	}
	records, err := ParseExport(data)
	if err != nil {
		return nil, errors.Wrap(err, path)
	}
	var t Table
	for _, r := range records {
		t.add(r)
	}
	return &t, nil
}
