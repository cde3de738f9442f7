package findconv_test

import (
	"os"
	"strings"
	"testing"
)

func TestTheREADMEsProgramIsTheExample(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	asProgram := strings.NewReplacer("package findconv_test", "package main", "func Example()", "func main()")
	program := asProgram.Replace(read("example_test.go"))
	if !strings.Contains(read("README.md"), "```go\n"+program+"```\n") {
		t.Errorf("README.md should have this program, from example_test.go:\n%s", program)
	}
}
