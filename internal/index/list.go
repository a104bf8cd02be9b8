package index

import (
	"iter"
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
}

// stride is how many rows are copied under one hold of the lock.
const stride = 128

// Rows yields the selected rows after a key, oldest first. No lock is held
// while the caller runs, so a row that changes meanwhile may show either way.
func (o *Open) Rows(s Selection, after Key) iter.Seq2[Key, projections.Row] {
	scope, key := events.Scope{Tenant: o.tenant, Project: s.Project}, byCreation
	if s.InDoubtAt != 0 {
		key = byDoubt
	}
	return func(yield func(Key, projections.Row) bool) {
		for at, more := after, true; more; {
			entries := o.next(s, key, at)
			for _, e := range entries {
				if at = key(e); s.InDoubtAt != 0 && e.doubtAt > s.InDoubtAt {
					return
				}
				if row := e.row(scope); (s.Status == "" || s.Status == row.Standing.Status) && !yield(at, row) {
					return
				}
			}
			more = len(entries) == stride
		}
	}
}

func (o *Open) next(s Selection, key func(*entry) Key, after Key) []*entry {
	o.mu.Lock()
	defer o.mu.Unlock()
	trees := o.trees(s)
	entries := make([]*entry, 0, stride)
	for _, t := range trees {
		end := len(entries) + stride
		t.Ascend(&entry{handle: after.Handle, createdMicro: after.At, doubtAt: after.At / perMilli}, func(e *entry) bool {
			if key(e) != after {
				entries = append(entries, e)
			}
			return len(entries) < end
		})
	}
	if len(trees) > 1 {
		slices.SortFunc(entries, func(a, b *entry) int { return key(a).compare(key(b)) })
	}
	return entries[:min(len(entries), stride)]
}

func (o *Open) trees(s Selection) []*tree {
	p := o.projects[s.Project]
	if p == nil {
		return nil
	}
	if s.InDoubtAt != 0 {
		return []*tree{p.doubts}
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
		if s.InDoubtAt == 0 {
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
