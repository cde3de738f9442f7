package onnx_test

import (
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
)

// The tests run on FINDCONV_DEVICE, so on a GPU where there is one.
func TestMain(m *testing.M) { testenv.Main(m) }

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
