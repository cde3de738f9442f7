package machine_test

import (
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
)

// The tests run on FINDCONV_DEVICE, so on a GPU where there is one.
func TestMain(m *testing.M) { testenv.Main(m) }
