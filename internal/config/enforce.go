package config

import (
	"strconv"
	"strings"

	"github.com/pkg/errors"
)

// Enforce says what happens to tuned parameters. The numbers are MIOpen's.
type Enforce int

const (
	// EnforceNone uses stored parameters, or else the solver's own.
	EnforceNone Enforce = iota + 1
	// EnforceDBUpdate tunes again, when tuning is asked for, even if parameters are stored.
	EnforceDBUpdate
	// EnforceSearch tunes where no parameters are stored, without being asked.
	EnforceSearch
	// EnforceSearchDBUpdate always tunes, and overwrites.
	EnforceSearchDBUpdate
	// EnforceDBClean deletes the user's records for each problem met.
	EnforceDBClean
)

var enforceNames = [...]string{
	EnforceNone:           "NONE",
	EnforceDBUpdate:       "DB_UPDATE",
	EnforceSearch:         "SEARCH",
	EnforceSearchDBUpdate: "SEARCH_DB_UPDATE",
	EnforceDBClean:        "DB_CLEAN",
}

func (e Enforce) String() string { return enforceNames[e] }

// ParseEnforce reads an enforce value's name, in any letter case, or its number.
func ParseEnforce(text string) (Enforce, error) {
	word := strings.TrimSpace(text)
	for e := EnforceNone; e <= EnforceDBClean; e++ {
		if strings.EqualFold(word, enforceNames[e]) || word == strconv.Itoa(int(e)) {
			return e, nil
		}
	}
	return 0, errors.Errorf("unknown enforce value %q: want NONE (1), DB_UPDATE (2), SEARCH (3), "+
		"SEARCH_DB_UPDATE (4) or DB_CLEAN (5)", text)
}
