package find

import (
	"sync"
	"sync/atomic"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/pkg/errors"
)

// store is the three places that hold records. Memory holds this process's searches, so that layers
// with the same problem share one, even when the directory cannot be written.
type store struct {
	memory db.Memory
	dir    db.Dir
	system func() *db.Table

	failure atomic.Pointer[error]
}

func newStore(cfg config.Config) *store {
	return &store{dir: db.Dir(cfg.CacheDir), system: sync.OnceValue(func() *db.Table {
		if cfg.SystemDB == "" {
			return &db.Table{}
		}
		table, err := db.OpenExport(cfg.SystemDB)
		if err != nil {
			config.Log().Warn("findconv: ignoring FINDCONV_SYSTEM_DB", "error", err.Error())
			return &db.Table{}
		}
		return table
	})}
}

// user returns the user's record of a key, which may have no entries.
func (s *store) user(kind db.Kind, key db.Key) db.Record {
	return db.Record{Kind: kind, Key: key}.Over(s.memory.Get(kind, key)).Over(s.dir.Get(kind, key))
}

func (s *store) report(err error) {
	if err == nil {
		return
	}
	err = errors.Wrapf(err, "cannot update the databases in %q", s.dir)
	first := s.failure.CompareAndSwap(nil, &err)
	if !errors.Is(err, db.ErrNewer) {
		config.WarnUnwritable(string(s.dir), err)
	} else if first {
		config.Log().Warn("findconv: keeping what is found in memory", "error", err.Error())
	}
}

func (s *store) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}
