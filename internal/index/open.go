// Package index finds operations without reading the log: open ones in an
// ordered table in each process's memory, and all of them in a KV bucket.
//
// Both hold content-free rows, and the log can rebuild both. A finished
// operation takes no memory.
package index

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"countersign.example/countersign/events"
	"countersign.example/countersign/projections"
)

// Open holds a tenant's open rows. Rows reach it in order from the log's
// follower, and ahead of that from this process's own reads and writes.
type Open struct {
	tenant string

	// Under load, an RWMutex would make each writer wait for readers that wait for a processor.
	mu       sync.Mutex
	projects map[string]*project
	position uint64
	// ahead remembers what was put beyond position, so that the follower does not bring an older row back.
	ahead map[events.Address]uint64
}

type tree = btree.BTreeG[place]

type project struct {
	entries  map[packed]*entry
	byStatus map[events.Status]*tree
	// These hold only the rows that have such a time.
	doubts, deadlines *tree
}

func newTree() *tree {
	return btree.NewBTreeGOptions(func(a, b place) bool { return a.compare(b) < 0 }, btree.Options{NoLocks: true})
}

// NewOpen returns an empty table.
func NewOpen(tenant string) *Open {
	return &Open{tenant: tenant, projects: map[string]*project{}, ahead: map[events.Address]uint64{}}
}

// Position is the log sequence up to which the table is complete.
func (o *Open) Position() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.position
}

// Advance records that the follower has given every row up to seq.
func (o *Open) Advance(seq uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.position = seq
	maps.DeleteFunc(o.ahead, func(_ events.Address, at uint64) bool { return at <= seq })
}

// Restore takes a row from a snapshot.
func (o *Open) Restore(row projections.Row) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.setIfNewer(row)
}

// Follow takes the next row from the log, and reports whether it was news.
func (o *Open) Follow(row projections.Row) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.position = row.Seq
	return o.setIfNewer(row)
}

func (o *Open) setIfNewer(row projections.Row) bool {
	newer := row.Seq > o.newest(row.Address)
	if newer {
		o.set(row)
	}
	return newer
}

// Put takes the row of an event that this process has stored or replayed, and
// reports whether it was news. since is the Position from before the event was known to be the last.
func (o *Open) Put(row projections.Row, since uint64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	old := o.entry(row.Address)
	switch {
	case o.newest(row.Address) > row.Seq:
		return false
	case old != nil:
		if *old == *compact(row) {
			return false
		}
	case row.Seq > o.position:
		if o.ahead[row.Address] == row.Seq {
			return false
		}
	case !row.Open():
		return false
	case since != o.position && row.Standing.Status != events.StatusQuarantined:
		return false // The follower may have seen the operation finish in the meantime.
	}
	if row.Seq > o.position {
		o.ahead[row.Address] = row.Seq
	}
	o.set(row)
	return true
}

func (o *Open) entry(a events.Address) *entry {
	if p := o.projects[a.Project]; p != nil {
		handle, _ := pack(a.Handle)
		return p.entries[handle]
	}
	return nil
}

func (o *Open) newest(a events.Address) uint64 {
	if e := o.entry(a); e != nil {
		return max(e.seq, o.ahead[a])
	}
	return o.ahead[a]
}

func (o *Open) set(row projections.Row) {
	p := o.projects[row.Address.Project]
	if p == nil {
		p = &project{entries: map[packed]*entry{}, byStatus: map[events.Status]*tree{}, doubts: newTree(), deadlines: newTree()}
		o.projects[strings.Clone(row.Address.Project)] = p
	}
	handle, _ := pack(row.Address.Handle)
	if old := p.entries[handle]; old != nil {
		delete(p.entries, handle)
		p.byStatus[old.traits.Value().status].Delete(old.byCreation(handle))
		p.doubts.Delete(old.byDoubt(handle))
		p.deadlines.Delete(old.byDeadline(handle))
	}
	if !row.Open() {
		return
	}
	e, status := compact(row), row.Standing.Status
	if p.byStatus[status] == nil {
		p.byStatus[status] = newTree()
	}
	p.entries[handle] = e
	p.byStatus[status].Set(e.byCreation(handle))
	if e.doubtAt != 0 {
		p.doubts.Set(e.byDoubt(handle))
	}
	if deadline := e.byDeadline(handle); deadline.at != 0 {
		p.deadlines.Set(deadline)
	}
}

// Get returns an operation's row if it is open.
func (o *Open) Get(a events.Address) (projections.Row, bool) {
	o.mu.Lock()
	e := o.entry(a)
	o.mu.Unlock()
	if e == nil {
		return projections.Row{}, false
	}
	return e.row(a), true
}

// Newest is the sequence of the last event known of an open or just finished operation, or zero.
func (o *Open) Newest(a events.Address) uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.newest(a)
}

// Projects lists the projects that have had rows.
func (o *Open) Projects() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.projects))
}
