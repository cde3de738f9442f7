//go:build !mpi

package mpi_test

import (
	"strings"
	"testing"

	"github.com/findconv/findconv/mpi"
)

func TestInitNamesTheBuildTag(t *testing.T) {
	if _, err := mpi.Init(); err == nil || !strings.Contains(err.Error(), "-tags mpi") {
		t.Errorf("the error is %v", err)
	}
}
