package store

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/roomy"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
)

const (
	followRetry = 500 * time.Millisecond
	// parallelFrom is the size of chunk from which verifying on every core pays.
	parallelFrom = 32
)

// follow keeps the index of open operations current until ctx ends.
func (t *Tenant) follow(ctx context.Context) {
	var last string
	for restored := false; ctx.Err() == nil; stream.Sleep(ctx, followRetry) {
		var err error
		if !restored {
			err = t.restore(ctx)
			restored = err == nil
		}
		if restored {
			err = t.tail(ctx)
		}
		if err != nil && ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			t.logger.Warn("cannot follow the log; trying again", "error", err)
		}
	}
}

// restore starts the index from the bucket, where that is usable, so that a start reads only the log's end.
func (t *Tenant) restore(ctx context.Context) error {
	checkpoint, noBucket := t.bucket.Checkpoint(ctx)
	end, err := t.log.LastSeq(ctx)
	if err != nil {
		return err
	}
	var from uint64
	if noBucket == nil && checkpoint.Seq <= end {
		if from, err = t.bucket.Snapshot(ctx, t.open.Restore); err != nil && ctx.Err() == nil {
			t.logger.Warn("cannot read the index; reading the whole log instead", "error", err)
		}
	}
	if _, err := t.Control(ctx); err != nil {
		return err
	}
	t.filed.Store(from)
	t.open.Advance(from)
	t.feed.advance(from, nil)
	return nil
}

func (t *Tenant) tail(ctx context.Context) error {
	end, err := t.end(ctx)
	if err != nil {
		return err
	}
	t.goLiveAt(end)
	return t.log.Tail(ctx, t.Position(), func(chunk []events.Stored) error {
		err := t.absorb(ctx, chunk)
		t.goLiveAt(end)
		return err
	})
}

// end is a position at which the index holds all that was stored before the call.
func (t *Tenant) end(ctx context.Context) (uint64, error) {
	position := t.Position()
	if next, err := t.log.Next(ctx, ">", position); err != nil || next.Seq == 0 {
		return position, err
	}
	return t.log.LastSeq(ctx)
}

func (t *Tenant) goLiveAt(end uint64) {
	if t.Position() >= end && !t.live.Swap(true) {
		t.announceReset()
	}
}

func (t *Tenant) absorb(ctx context.Context, chunk []events.Stored) error {
	control := events.ControlAddress(t.name).Subject()
	for _, s := range chunk {
		if s.Subject == control && s.Seq > t.control.state.Load().seen {
			if _, err := t.Control(ctx); err != nil {
				return err
			}
		}
	}
	readings, changes := t.read(chunk)
	for i := range changes {
		c := &changes[i]
		if c.Seq == 0 {
			continue
		}
		if !c.Open() || len(c.Refs) > 0 || (c.From != "" && c.From != events.ShelfOpen) || c.Unreadable {
			t.filed.Store(c.Seq)
		}
		if c.Unreadable {
			t.misled.Store(true)
		}
	}
	last := chunk[len(chunk)-1].Seq
	t.feed.advance(last, changes)
	for i := range changes {
		c := &changes[i]
		if c.Seq == 0 || c.Unreadable {
			continue
		}
		t.advanceCached(c.Address, c.Seq, &readings[i])
		if t.open.Follow(c.Row) {
			t.announce(c.Row)
		}
	}
	for _, l := range t.store.listening() {
		for i := 0; l.Message != nil && i < len(chunk); i++ {
			l.Message(t, chunk[i], readings[i].hashOf(chunk[i]))
		}
	}
	t.open.Advance(last)
	return nil
}

// advanceCached keeps cached operations at the head, so that a process which
// did not write an event need not read it again.
func (t *Tenant) advanceCached(address events.Address, seq uint64, r *reading) {
	op, cached := t.Cached(address)
	switch {
	case r.err != nil:
		t.logger.Error("a message does not verify", "subject", address.Subject(), "seq", seq, "error", r.err)
	case op.Head.Seq >= seq, !cached && (r.record.Prev.Seq != 0 || !t.Live()):
		return
	default:
		if next, err := op.Apply(r.record); err == nil {
			t.cache(next)
			return
		}
	}
	t.store.operations.remove(address.Handle)
}

// reading is one message of the log, opened.
type reading struct {
	record events.Record
	err    error
}

func (r *reading) hashOf(s events.Stored) events.Digest {
	if r.record.Link.Hash != "" {
		return r.record.Link.Hash
	}
	return events.Sum(s.Data)
}

// read verifies messages, all of whose keys the cached control state knows. Both
// results have a place for each message, which is zero unless it is on an operation's subject.
func (t *Tenant) read(chunk []events.Stored) ([]reading, []projections.Change) {
	readings, changes, keys := make([]reading, len(chunk)), make([]projections.Change, len(chunk)), t.CachedControl().Keys
	stripes := 1
	if len(chunk) >= parallelFrom {
		stripes = runtime.GOMAXPROCS(0)
	}
	stripe := func(first int) {
		for i := first; i < len(chunk); i += stripes {
			changes[i] = t.readInto(&readings[i], chunk[i], keys)
		}
	}
	var group sync.WaitGroup
	for first := 1; first < stripes; first++ {
		roomy.GoIn(&group, func() { stripe(first) })
	}
	stripe(0)
	group.Wait()
	return readings, changes
}

func (t *Tenant) readInto(r *reading, s events.Stored, keys events.Keyring) projections.Change {
	address, err := events.ParseSubject(s.Subject)
	if err != nil || t.check(address, true) != nil {
		return projections.Change{}
	}
	switch r.record, r.err = t.verify(s, keys); {
	case r.err == nil:
		return projections.ChangeOf(r.record)
	case errors.Is(r.err, events.ErrNewerFormat):
		return projections.Change{Row: projections.Row{Address: address, Seq: s.Seq}, Unreadable: true}
	}
	return projections.Quarantine(address, s.Seq)
}
