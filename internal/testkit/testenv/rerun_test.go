package testenv

import (
	"strings"
	"testing"
)

func TestOnlyAPassOfEachNamedTestCounts(t *testing.T) {
	const output = `--- PASS: TestA (0.00s)
    --- PASS: TestA/one (0.00s)
    --- SKIP: TestA/two (0.00s)
--- PASS: TestBig (0.00s)
--- SKIP: TestC (0.00s)
`
	for pattern, want := range map[string]bool{
		"^TestA$": true, "^Test(A|B.*)$": true, "TestA|TestBig": true, "^TestA$/^one$": true,
		"^TestC$": false, "^Test(A|C)$": false, "^Test(A|Renamed)$": false, "TestA|TestC": false,
		"^TestA$/^two$": false, "^TestA$/(one|two)": false, "^TestBig$/one": false,
	} {
		if err := checkPassed(pattern, output); (err == nil) != want {
			t.Errorf("%s: the error is %v", pattern, err)
		}
	}
}

func TestRerunOfASubtest(t *testing.T) {
	for _, name := range []string{"a", "a+(b|c)"} {
		t.Run(name, func(t *testing.T) {
			if InChild() {
				t.Log("in the child")
			} else if output := Rerun(t, Self(t)); strings.Count(output, "in the child") != 1 {
				t.Error(output)
			}
		})
	}
}
