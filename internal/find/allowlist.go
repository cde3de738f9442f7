package find

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// allowList is FINDCONV_ONLY_SOLVER. An empty one allows every solver.
type allowList struct {
	names []string
	err   error
}

func newAllowList(words []string, known []driver.SolverInfo) (l allowList) {
	for _, word := range words {
		i := slices.IndexFunc(known, func(s driver.SolverInfo) bool {
			return strings.EqualFold(word, s.Name) || word == strconv.Itoa(s.Number)
		})
		if i < 0 {
			return allowList{err: fmt.Errorf("%w (or MIOPEN_DEBUG_FIND_ONLY_SOLVER) names the unknown solver %q: "+
				"`findconv solvers` lists the names and numbers", ErrOnlySolver, word)}
		}
		l.names = append(l.names, known[i].Name)
	}
	return l
}

func (l allowList) allows(name string) bool {
	return len(l.names) == 0 || slices.Contains(l.names, name)
}

// annotate adds the list to a search's error, since the list may be why no solver was left.
func (l allowList) annotate(err error) error {
	if len(l.names) == 0 || errors.Is(err, driver.ErrDeviceLost) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w allows only %s: %w", ErrOnlySolver, strings.Join(l.names, ";"), err)
}
