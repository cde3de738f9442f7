package findmode

import (
	"strconv"
	"strings"
	"testing"
)

func TestNamesAndNumbersAreMIOpens(t *testing.T) {
	for _, row := range []struct {
		mode   Mode
		number int
		name   string
	}{
		{Normal, 1, "NORMAL"}, {Fast, 2, "FAST"}, {Hybrid, 3, "HYBRID"}, {reserved, 4, "RESERVED"},
		{DynamicHybrid, 5, "DYNAMIC_HYBRID"}, {TrustVerify, 6, "TRUST_VERIFY"},
		{TrustVerifyFull, 7, "TRUST_VERIFY_FULL"},
	} {
		if int(row.mode) != row.number || row.mode.String() != row.name {
			t.Errorf("%v is %d, want %s and %d", row.mode, row.mode, row.name, row.number)
		}
		spellings := []string{row.name, strings.ToLower(row.name), " " + row.name + "\r", strconv.Itoa(row.number)}
		for _, text := range spellings {
			if got, err := Parse(text); got != row.mode || err != nil {
				t.Errorf("Parse(%q) = %v, %v", text, got, err)
			}
		}
	}
}

func TestUnknownModes(t *testing.T) {
	for _, text := range []string{"", "0", "8", "-1", "2.0", "QUICK", "DYNAMIC HYBRID"} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("Parse(%q) gives the error %v", text, err)
		}
	}
	if got := Mode(8).String() + Mode(-1).String(); got != "Mode(8)Mode(-1)" {
		t.Errorf("unknown modes print as %s", got)
	}
}
