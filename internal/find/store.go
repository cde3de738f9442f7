package find

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/pkg/errors"
)

// store is the three places that hold records. Memory has this process's searches,
// which lets layers share one, and stands in for a directory that cannot be written.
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

// user returns the user's record of a key under a compiler, which may be empty.
func (s *store) user(kind db.Kind, key db.Key, compiler string) db.Record {
	none := db.Record{Kind: kind, Key: key, Compiler: compiler}
	return none.Over(s.memory.Get(kind, key)).Over(s.dir.Get(kind, key))
}

// shipped is user for the system database.
func (s *store) shipped(kind db.Kind, key db.Key, compiler string) db.Record {
	return db.Record{Kind: kind, Key: key, Compiler: compiler}.Over(s.system().Get(kind, key))
}

func (s *store) remember(r db.Record) { s.memory.Put(r.Over(s.memory.Get(r.Kind, r.Key))) }

// write stores a record but for some entries, which hold for this process alone.
func (s *store) write(r db.Record, passing ...string) {
	r.Entries = slices.DeleteFunc(slices.Clone(r.Entries), func(e db.Entry) bool { return slices.Contains(passing, e.Solver) })
	if len(r.Entries) > 0 {
		s.report(s.dir.Put(r))
	}
}

func (s *store) report(err error) {
	if err == nil {
		return
	}
	err = errors.Wrapf(err, "cannot update the databases in %q", s.dir)
	if s.failure.CompareAndSwap(nil, &err) {
		config.Log().Warn("findconv: keeping what is found in memory", "error", err.Error())
	}
}

func (s *store) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}
