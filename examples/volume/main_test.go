package main

import (
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestLearnsToSegment(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for some seconds")
	}
	path := filepath.Join(t.TempDir(), "volume.png")
	if overlap, err := run(150, path); err != nil || overlap < 0.6 {
		t.Fatalf("got overlap %v and error %v, want at least 0.6", overlap, err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := png.Decode(file); err != nil {
		t.Error(err)
	}
}
