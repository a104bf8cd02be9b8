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
	// Doubts keeps only operations in doubt, ordered by how long they have been.
	Doubts bool
}

// stride is how many rows are copied under one hold of the lock.
const stride = 128

// Rows yields the selected rows after a key, oldest first. No lock is held
// while the caller runs, so a row that changes meanwhile may show either way.
func (o *Open) Rows(s Selection, after Key) iter.Seq2[Key, projections.Row] {
	scope, key := events.Scope{Tenant: o.tenant, Project: s.Project}, byCreation
	if s.Doubts {
		key = byDoubt
	}
	return func(yield func(Key, projections.Row) bool) {
		for at, more := after, true; more; {
			entries := o.next(s, key, at)
			for _, e := range entries {
				at = key(e)
				if row := e.row(scope); (s.Status == "" || s.Status == row.Standing.Status) && !yield(at, row) {
					return
				}
			}
			more = len(entries) == stride
		}
	}
}

func (o *Open) next(s Selection, key func(*entry) Key, after Key) []*entry {
	o.mu.RLock()
	defer o.mu.RUnlock()
	trees := o.trees(s)
	entries := make([]*entry, 0, stride)
	for _, t := range trees {
		end := len(entries) + stride
		t.Ascend(&entry{handle: after.Handle, createdAt: after.At, doubtAt: after.At}, func(e *entry) bool {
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
	if s.Doubts {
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

// Count returns the number of rows of one status, or in doubt, and the time by which the oldest is ordered.
func (o *Open) Count(s Selection) (rows int, oldest int64) {
	o.mu.RLock()
	for _, t := range o.trees(s) {
		rows += t.Len()
	}
	o.mu.RUnlock()
	for key := range o.Rows(s, Key{}) {
		return rows, key.At
	}
	return rows, 0
}
