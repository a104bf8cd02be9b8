package store

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/projections"
)

// Tenant is one tenant's history. It is safe for concurrent use.
type Tenant struct {
	store  *Store
	name   string
	log    *eventlog.Log
	logger *slog.Logger
	open   *index.Open
	bucket index.Bucket

	control controlChain
	feed    feed
	live    atomic.Bool
	// filed is the last sequence that changed a finished row or a reference, which only the bucket holds.
	filed atomic.Uint64
	// misled says that a row may not show its operation's head: an event was unreadable, or has gone missing.
	misled atomic.Bool

	mu       sync.Mutex
	watchers map[events.Address][]chan struct{}
}

func newTenant(s *Store, name string, log *eventlog.Log) *Tenant {
	name = strings.Clone(name)
	t := &Tenant{
		store: s, name: name, log: log, logger: s.options.Log.With("tenant", name),
		open: index.NewOpen(name), bucket: index.NewBucket(s.options.Conn, name),
		watchers: map[events.Address][]chan struct{}{},
	}
	t.control.state.Store(&controlState{Control: &policy.Control{}})
	return t
}

// Name is the tenant's name.
func (t *Tenant) Name() string { return t.name }

// Live reports whether the index of open operations has caught up with the log once.
func (t *Tenant) Live() bool { return t.live.Load() }

// Position is the log sequence up to which the index of open operations is complete.
func (t *Tenant) Position() uint64 { return t.open.Position() }

// Bucket is the tenant's KV index.
func (t *Tenant) Bucket() index.Bucket { return t.bucket }

// Log is the tenant's stream, for readers that verify it themselves.
func (t *Tenant) Log() *eventlog.Log { return t.log }

// Row returns an operation's row if it is open.
func (t *Tenant) Row(address events.Address) (projections.Row, bool) { return t.open.Get(address) }

// EachOpen visits the open rows until visit returns false.
func (t *Tenant) EachOpen(visit func(projections.Row) bool) {
	for _, project := range t.open.Projects() {
		// Rows mostly move on through this order, so one that moves meanwhile is still met.
		for _, status := range events.Statuses() {
			for _, row := range t.open.Rows(index.Selection{Project: project, Status: status}, index.Key{}) {
				if !visit(row) {
					return
				}
			}
		}
	}
}

// EachDue is EachOpen for the rows that are to be dispatched, verified or timed out by a time.
// A row that changes meanwhile may be missed; listeners are told of it.
func (t *Tenant) EachDue(by time.Time, visit func(projections.Row) bool) {
	for _, project := range t.open.Projects() {
		for _, row := range t.open.Rows(index.Selection{Project: project, DueBy: by.UnixMilli()}, index.Key{}) {
			if !visit(row) {
				return
			}
		}
	}
}

// Watch returns a channel that fires when the operation may have changed.
func (t *Tenant) Watch(address events.Address) (changed <-chan struct{}, stop func()) {
	c := make(chan struct{}, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[address] = append(t.watchers[address], c)
	return c, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.watchers[address] = slices.DeleteFunc(t.watchers[address], func(other chan struct{}) bool { return other == c })
		if len(t.watchers[address]) == 0 {
			delete(t.watchers, address)
		}
	}
}

func (t *Tenant) announce(row projections.Row) {
	t.mu.Lock()
	for _, c := range t.watchers[row.Address] {
		signal(c)
	}
	t.mu.Unlock()
	if !t.Live() {
		return
	}
	for _, l := range t.store.listening() {
		if l.Row != nil {
			l.Row(t, row)
		}
	}
}

func (t *Tenant) announceReset() {
	if !t.Live() {
		return
	}
	for _, l := range t.store.listening() {
		if l.Reset != nil {
			l.Reset(t)
		}
	}
}

// check refuses an address that is another tenant's, or that a subject would read as a wildcard.
func (t *Tenant) check(a events.Address, operation bool) error {
	if a.Tenant != t.name || a.IsOperation() != operation || events.CheckName(a.Handle) != nil ||
		(operation && events.CheckName(a.Project) != nil) {
		return fmt.Errorf("the address is not of such a chain in tenant %s", t.name)
	}
	return nil
}

// Links lists the messages on an operation's subject, verified or not, oldest first.
// It leaves out purge markers, which hold no content and account for earlier gaps.
func (t *Tenant) Links(ctx context.Context, address events.Address) ([]events.Link, error) {
	if err := t.check(address, true); err != nil {
		return nil, err
	}
	control, err := t.Control(ctx)
	if err != nil {
		return nil, err
	}
	var links []events.Link
	err = t.log.Scan(ctx, address.Subject(), 0, func(s events.Stored) bool {
		r, err := t.verify(s, control.Keys)
		if _, marker := r.Event.(events.Purged); !marker || err != nil {
			links = append(links, linkOf(s))
		}
		return true
	})
	return links, err
}

// Erase overwrites messages on disk and forgets them. It is safe to repeat.
func (t *Tenant) Erase(ctx context.Context, seqs []uint64) error {
	for _, seq := range seqs {
		s, err := t.log.Get(ctx, seq)
		if err != nil {
			return err
		}
		if s.Seq == 0 {
			continue
		}
		if !strings.HasPrefix(s.Subject, events.LogRoot+".") {
			return fmt.Errorf("message %d is a control event, which is never erased", seq)
		}
		if err := t.log.Erase(ctx, seq); err != nil {
			return err
		}
		t.store.records.remove(s.Signature)
	}
	return nil
}

func linkOf(s events.Stored) events.Link {
	if s.Seq == 0 {
		return events.Link{}
	}
	return events.Link{Seq: s.Seq, Hash: events.Sum(s.Data)}
}
