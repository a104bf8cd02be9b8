package store

import (
	"context"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/index"
)

// OpenAttempts counts the operations, in every tenant, that may yet have an outcome to store.
func (s *Store) OpenAttempts() (n int) {
	for _, t := range s.Tenants() {
		rows, _ := t.measure(index.Selection{Status: events.StatusResuming}, s.Now())
		n += int(rows)
	}
	return n
}

// AwaitAppends returns when every append that began before the call has ended.
func (s *Store) AwaitAppends() {
	s.appending.Lock()
	defer s.appending.Unlock()
}

// Closed reports whether the tenant's control chain could not be trusted when it was last read.
func (t *Tenant) Closed() bool { return t.control.broken.Load() }

// Verify opens one message of the tenant's log, without its history.
func (t *Tenant) Verify(ctx context.Context, s events.Stored) (events.Record, error) {
	keys := t.CachedControl().Keys
	if _, unknown := keys.Admits(s.Signature, s.Seq); unknown != nil {
		var err error
		if keys, err = t.keysAt(ctx, s.Seq); err != nil {
			return events.Record{}, err
		}
	}
	return t.verify(s, keys)
}
