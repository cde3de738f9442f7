// Package findmode names the policies under which a convolution chooses its
// solver. The modes and their numbers are MIOpen's, but unlike MIOpen's the two
// TrustVerify modes do not tune.
//
// Set one on a layer with op.WithFindMode, or for the process with the
// FINDCONV_FIND_MODE environment variable.
package findmode

import (
	"strconv"
	"strings"

	"github.com/pkg/errors"
)

// Mode says when solvers are timed and when a stored choice is trusted.
type Mode int

const (
	// Normal times every applicable solver, even when a choice is stored.
	Normal Mode = 1
	// Fast uses a stored choice, or else a cost model. It times and stores nothing.
	Fast Mode = 2
	// Hybrid uses a stored choice, or else searches as Normal does.
	Hybrid Mode = 3
	// DynamicHybrid, the default, uses a choice stored for this problem or a
	// nearby one, or else searches the solvers that compile nothing for a new
	// batch or image size.
	DynamicHybrid Mode = 5
	// TrustVerify is DynamicHybrid, but times a choice from the system database
	// once, and searches if it is 15% slower than recorded.
	TrustVerify Mode = 6
	// TrustVerifyFull is TrustVerify with Hybrid's search and no time budget.
	TrustVerifyFull Mode = 7

	// reserved is a number that MIOpen retired. It acts as Normal.
	reserved Mode = 4
)

var names = [...]string{
	Normal:          "NORMAL",
	Fast:            "FAST",
	Hybrid:          "HYBRID",
	reserved:        "RESERVED",
	DynamicHybrid:   "DYNAMIC_HYBRID",
	TrustVerify:     "TRUST_VERIFY",
	TrustVerifyFull: "TRUST_VERIFY_FULL",
}

// String returns the mode's name as the environment spells it, such as DYNAMIC_HYBRID.
func (m Mode) String() string {
	if m < Normal || m > TrustVerifyFull {
		return "Mode(" + strconv.Itoa(int(m)) + ")"
	}
	return names[m]
}

// Parse reads a mode's name, in any letter case, or its number.
func Parse(text string) (Mode, error) {
	word := strings.TrimSpace(text)
	for m := Normal; m <= TrustVerifyFull; m++ {
		if strings.EqualFold(word, names[m]) || word == strconv.Itoa(int(m)) {
			return m, nil
		}
	}
	return 0, errors.Errorf("unknown find mode %q: want NORMAL (1), FAST (2), HYBRID (3), "+
		"DYNAMIC_HYBRID (5), TRUST_VERIFY (6) or TRUST_VERIFY_FULL (7)", text)
}
