package index

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"countersign.example/countersign/events"
	"countersign.example/countersign/projections"
)

// Selection names one ordered list of open rows.
type Selection struct {
	Project string
	// Status is empty for every status.
	Status events.Status
	// InDoubtAt, if set, keeps only what is in doubt at that time, ordered by how long it has been.
	InDoubtAt int64
	// DueBy, if set instead, keeps only what is to be dispatched, verified or timed out by then, in that order of time.
	DueBy int64
}

// stride is how many rows are copied under one hold of the lock.
const stride = 128

// Rows yields the selected rows after a key, oldest first. No lock is held
// while the caller runs, so a row that changes meanwhile may show either way.
func (o *Open) Rows(s Selection, after Key) iter.Seq2[Key, projections.Row] {
	scope, from := events.Scope{Tenant: o.tenant, Project: s.Project}, place{at: math.MinInt64}
	if after != (Key{}) {
		from.at = after.At
		from.handle, _ = pack(after.Handle)
	}
	until := cmp.Or(s.InDoubtAt, s.DueBy) * perMilli
	return func(yield func(Key, projections.Row) bool) {
		for at, more := from, true; more; {
			found := o.next(s, at)
			for _, f := range found {
				if at = f.place; until != 0 && f.at > until {
					return
				}
				row := f.row(events.Address{Scope: scope, Handle: f.unpack(f.handle)})
				if (s.Status == "" || s.Status == row.Standing.Status) && !yield(Key{f.at, row.Address.Handle}, row) {
					return
				}
			}
			more = len(found) == stride
		}
	}
}

type placed struct {
	place
	*entry
}

func (o *Open) next(s Selection, after place) []placed {
	o.mu.Lock()
	defer o.mu.Unlock()
	trees := o.trees(s)
	if len(trees) == 0 {
		return nil
	}
	found := make([]placed, 0, stride)
	for _, t := range trees {
		end := len(found) + stride
		t.Ascend(after, func(p place) bool {
			if p != after {
				found = append(found, placed{place: p})
			}
			return len(found) < end
		})
	}
	if len(trees) > 1 {
		slices.SortFunc(found, func(a, b placed) int { return a.compare(b.place) })
	}
	found = found[:min(len(found), stride)]
	entries := o.projects[s.Project].entries
	for i := range found {
		found[i].entry = entries[found[i].handle]
	}
	return found
}

func (o *Open) trees(s Selection) []*tree {
	p := o.projects[s.Project]
	switch {
	case p == nil:
		return nil
	case s.InDoubtAt != 0:
		return []*tree{p.doubts}
	case s.DueBy != 0:
		return []*tree{p.deadlines}
	}
	var trees []*tree
	for status, t := range p.byStatus {
		if t.Len() > 0 && (s.Status == "" || s.Status == status) {
			trees = append(trees, t)
		}
	}
	return trees
}

// Count returns the number of selected rows, and the time by which the oldest is ordered.
func (o *Open) Count(s Selection) (rows int, oldest int64) {
	for key := range o.Rows(s, Key{}) {
		if rows++; rows == 1 {
			oldest = key.At
		}
		if s.InDoubtAt == 0 && s.DueBy == 0 {
			return o.size(s), oldest
		}
	}
	return rows, oldest
}

func (o *Open) size(s Selection) (rows int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, t := range o.trees(s) {
		rows += t.Len()
	}
	return rows
}
