package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"
)

const (
	side    = 28
	classes = 10
)

type digit struct {
	pixels []byte
	label  int
}

// loadDigits reads the images and labels of one set, "train" or "t10k".
func loadDigits(dir, set string) ([]digit, error) {
	images, err := readIDX(filepath.Join(dir, set+"-images-idx3-ubyte"), side, side)
	if err != nil {
		return nil, err
	}
	labels, err := readIDX(filepath.Join(dir, set+"-labels-idx1-ubyte"))
	if err != nil {
		return nil, err
	}
	if len(images) != len(labels) {
		return nil, errors.Errorf("the %s set in %s has %d images but %d labels", set, dir, len(images), len(labels))
	}
	digits := make([]digit, len(images))
	for i := range digits {
		digits[i] = digit{images[i], int(labels[i][0])}
		if digits[i].label >= classes {
			return nil, errors.Errorf("label %d of the %s set in %s is %d: want a digit", i, set, dir, digits[i].label)
		}
	}
	return digits, nil
}

// readIDX returns the items of an IDX file of bytes, each of the given shape.
func readIDX(path string, shape ...uint32) ([][]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		path += ".gz"
		data, err = readGzip(path)
	}
	if err != nil {
		return nil, err
	}

	const bytesMagic = 0x800
	header := make([]uint32, 2+len(shape)) // magic, count, shape
	start, err := binary.Decode(data, binary.BigEndian, header)
	if err != nil || header[0] != bytesMagic+uint32(1+len(shape)) || !slices.Equal(header[2:], shape) {
		return nil, errors.Errorf("%s is not an IDX file of items of shape %v", path, shape)
	}
	size := 1
	for _, length := range shape {
		size *= int(length)
	}
	count := int(header[1])
	if count == 0 || len(data)-start != count*size {
		return nil, errors.Errorf("%s has %d bytes for its %d items: want at least one item, and %d bytes each",
			path, len(data)-start, count, size)
	}
	return slices.Collect(slices.Chunk(data[start:], size)), nil
}

func readGzip(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(r)
	}
	return data, errors.Wrapf(err, "reading %s", path)
}
