package store

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/events"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// coldDistance is how far behind the log's end an event is taken to have left the server's cache.
const coldDistance = 20_000

// Cached returns the operation as this process last saw it. It is verified, and may be stale.
func (t *Tenant) Cached(address events.Address) (review.Operation, bool) {
	if op := t.store.operations.get(address.Handle); op != nil && op.Address == address && address.Tenant == t.name {
		return *op, true
	}
	return review.Operation{}, false
}

// Load returns the operation at the leader's head: zero if there is none, and
// review.Quarantined if its history does not replay.
func (t *Tenant) Load(ctx context.Context, address events.Address) (review.Operation, error) {
	if err := t.check(address, true); err != nil {
		return review.Operation{}, err
	}
	since := t.Position()
	base, _ := t.Cached(address)
	known := max(base.Head.Seq, t.open.Newest(address))
	if known != 0 && known+coldDistance < since {
		select {
		case t.store.cold <- struct{}{}:
			defer func() { <-t.store.cold }()
		case <-ctx.Done():
			return review.Operation{}, ctx.Err()
		}
	}
	op, _, err := t.replay(ctx, address, base)
	switch {
	case err != nil:
		return review.Operation{}, err
	case op.Head.Seq < known:
		// An unreadable block looks like a shorter history, from which an effect could run again.
		t.misled.Store(true)
		t.logger.Error("quarantined an operation whose last event is missing", "subject", address.Subject(), "seq", known)
		return review.Quarantined(address, op.Head), nil
	case op.Exists():
		t.keep(op, op.Standing(), since)
	}
	return op, nil
}

// LoadPage is Load for each row. The leader is not asked about a cached
// operation whose row, in an index that has caught up, is at the same event.
func (t *Tenant) LoadPage(ctx context.Context, page Page) ([]review.Operation, error) {
	const together = 16
	ops, trusted := make([]review.Operation, len(page.Rows)), !page.Lagging && !t.misled.Load()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(together)
	for i, row := range page.Rows {
		if op, cached := t.Cached(row.Address); cached && trusted && op.Head.Seq == row.Seq {
			ops[i] = op
			continue
		}
		group.Go(func() (err error) {
			ops[i], err = t.Load(ctx, row.Address)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return ops, nil
}

// History returns an operation's events, oldest first, from the log itself. Its
// error wraps events.ErrCorrupt if they do not replay.
func (t *Tenant) History(ctx context.Context, address events.Address) ([]events.Record, error) {
	if err := t.check(address, true); err != nil {
		return nil, err
	}
	since := t.Position()
	op, records, err := t.replay(ctx, address, review.Operation{})
	if err == nil && op.Status == events.StatusQuarantined {
		t.keep(op, op.Standing(), since)
		return nil, events.Corrupt("the operation is quarantined")
	}
	return records, err
}

// replay brings base up to the leader's head, and returns the records that it read.
func (t *Tenant) replay(ctx context.Context, address events.Address, base review.Operation) (review.Operation, []events.Record, error) {
	if base.Exists() && t.log.LastIs(ctx, address.Subject(), base.Head.Seq) {
		return base, nil, nil
	}
	var corrupt error
	var corruptAt uint64
	for range maxConflicts {
		head, err := t.log.Last(ctx, address.Subject())
		switch {
		case err != nil || head.Seq == 0:
			return review.Operation{}, nil, err
		case head.Seq == base.Head.Seq:
			return base, nil, nil
		case head.Seq == corruptAt:
			if row, _ := t.Row(address); row.Standing.Status != events.StatusQuarantined {
				t.logger.Error("quarantined an operation", "subject", head.Subject, "seq", head.Seq, "error", corrupt)
			}
			return review.Quarantined(address, linkOf(head)), nil, nil
		}
		keys, err := t.keysAt(ctx, head.Seq)
		if err != nil {
			return review.Operation{}, nil, err
		}
		op, records, err := t.walk(ctx, head, base, keys)
		if !errors.Is(err, events.ErrCorrupt) {
			return op, records, err
		}
		// A purge may have erased the links under the walk; then the head has moved.
		corrupt, corruptAt = err, head.Seq
	}
	return review.Operation{}, nil, ErrBusy
}

// walk follows the links back from a message to base or to the start of replay, then applies them in order.
func (t *Tenant) walk(ctx context.Context, s events.Stored, base review.Operation, keys events.Keyring) (review.Operation, []events.Record, error) {
	var records []events.Record
	for {
		r, err := t.verify(s, keys)
		if err != nil {
			return review.Operation{}, nil, err
		}
		records = append(records, r)
		if r.StartsReplay() {
			base = startOf(r)
			break
		}
		if r.Prev == base.Head {
			break
		}
		if s, err = t.log.Get(ctx, r.Prev.Seq); err != nil {
			return review.Operation{}, nil, err
		}
		if s.Seq == 0 || s.Seq >= r.Link.Seq || s.Subject != r.Address.Subject() {
			return review.Operation{}, nil, events.Corrupt("an event is missing")
		}
	}
	slices.Reverse(records)
	for _, r := range records {
		var err error
		if base, err = base.Apply(r); err != nil {
			return review.Operation{}, nil, err
		}
	}
	return base, records, nil
}

// startOf is the state to which a record that starts replay is applied.
func startOf(r events.Record) review.Operation {
	if _, closed := r.Event.(events.Closed); closed {
		return review.Quarantined(r.Address, r.Prev)
	}
	return review.Operation{}
}

// keep caches an operation that was at the head after the index was at since, and corrects its row.
func (t *Tenant) keep(op review.Operation, standing events.Standing, since uint64) {
	if op.Status == events.StatusQuarantined {
		t.store.operations.remove(op.Address.Handle)
	} else {
		t.cache(op)
	}
	if row := (projections.Row{Address: op.Address, Seq: op.Head.Seq, Standing: standing}); t.open.Put(row, since) {
		t.announce(row)
	}
}

func (t *Tenant) cache(op review.Operation) {
	t.store.operations.put(op.Address.Handle, &op, op.Size(), op.Head.Seq)
}
