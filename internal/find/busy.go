package find

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/find/db"
)

// busyLifetimes says how long each search in a row on a busy device answers. The first lets processes that
// start together share one. A search after the last is kept: the load is that machine's usual state.
var busyLifetimes = [...]time.Duration{15 * time.Minute, 2 * time.Hour, 24 * time.Hour}

// markedIfBusy gives a benchmark's times an expiry, if other work competed with it.
func (j *job) markedIfBusy(r db.Record, b *benchmark) db.Record {
	if !b.busy {
		return r
	}
	// Only a search that follows an expiry counts, or processes that race would use up the lifetimes at once.
	earlier := j.store.user(r.Kind, r.Key)
	count := 1
	for _, t := range b.trials {
		e, _ := earlier.Entry(t.SolverInfo)
		if expired(e) {
			e.Busy++
		}
		count = max(count, e.Busy)
	}
	var expires int64
	if count <= len(busyLifetimes) {
		expires = time.Now().Add(busyLifetimes[count-1]).Unix()
	}
	for i, e := range r.Entries {
		if e.WasTimed() {
			r.Entries[i].Busy, r.Entries[i].Expires = count, expires
		}
	}
	return r
}

// expired never holds for what this process timed, so that its layers go on sharing one search.
func expired(e db.Entry) bool { return e.Expires != 0 && !e.Fresh && time.Now().Unix() >= e.Expires }

// unexpired leaves out the expired entries that a search would replace now, which makes the record a miss.
// The others stay: load only adds to a time, so one that beats the new times has won fairly.
func (j *job) unexpired(r db.Record) db.Record {
	if !j.search || !slices.ContainsFunc(r.Entries, expired) {
		return r
	}
	eligible := j.eligible()
	r.Entries = slices.DeleteFunc(slices.Clone(r.Entries), func(e db.Entry) bool {
		return expired(e) && slices.ContainsFunc(eligible, func(c *candidate) bool { return c.Name == e.Solver })
	})
	return r
}
