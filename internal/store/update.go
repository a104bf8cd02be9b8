package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// Decision returns the event to append to an operation, or nil for none. It may be called several times.
type Decision = func(op review.Operation, now time.Time) (events.Event, error)

// Update decides on an operation and appends the event. stored is true only if
// this very call's compare-and-swap won; op is then the state after it, and
// otherwise the leader's state that was last decided on. The operation is also
// filed under refs.
func (t *Tenant) Update(ctx context.Context, address events.Address, decide Decision, refs ...string) (op review.Operation, stored bool, err error) {
	if err := t.check(address, true); err != nil {
		return op, false, err
	}
	if slices.ContainsFunc(refs, func(ref string) bool { return events.CheckName(ref) != nil }) {
		return op, false, errors.New("a reference must be a digest")
	}
	first := true
	err = t.contend(ctx, address, func() (err error) {
		op, _ = t.Cached(address)
		// A guess that is known to be stale would lose, and sink its batch.
		current := !first || t.open.Newest(address) > op.Head.Seq
		first = false
		if current {
			if op, err = t.Load(ctx, address); err != nil {
				return err
			}
		}
		now := t.store.Now()
		event, refusal := decide(op, now)
		if (refusal != nil || event == nil) && !current {
			guess := op
			if op, err = t.Load(ctx, address); err != nil {
				return err
			}
			if op.Head != guess.Head || op.Status != guess.Status {
				now = t.store.Now()
				event, refusal = decide(op, now)
			}
		}
		if refusal != nil || event == nil {
			return refusal
		}
		next, err := t.commit(ctx, op, events.Record{
			Address: address, Revision: op.Revision + 1, Prev: op.Head, Time: now, Event: event,
		}, refs)
		if stored = err == nil; stored {
			op = next
		}
		return err
	})
	return op, stored, err
}

func (t *Tenant) commit(ctx context.Context, op review.Operation, r events.Record, refs []string) (review.Operation, error) {
	next, err := op.Apply(r)
	if err != nil {
		return op, fmt.Errorf("the %s event was not stored, because it would not replay: %w", events.TypeOf(r.Event), err)
	}
	if _, intent := r.Event.(events.Intent); intent && t.store.options.BeforeIntent != nil {
		if err := t.store.options.BeforeIntent(ctx, t, op); err != nil {
			return op, err
		}
	}
	r.Filing = events.Filing{Standing: next.Standing(), Refs: slices.Concat(refs, effectRefs(op, next.Current(), r.Event))}
	if op.Exists() {
		r.Filing.From = op.Standing().Shelf()
	}
	since := t.Position()
	link, err := t.append(ctx, r, op.Head.Seq)
	if err != nil {
		return op, err
	}
	next = next.StoredAt(r.Event, link)
	t.keep(next, r.Filing.Standing, since)
	return next, nil
}

// effectRefs files an effect as soon as it may have happened, and again with the
// purge marker, since the earlier events are then erased and an index may be rebuilt.
func effectRefs(op review.Operation, current *review.Version, event events.Event) (refs []string) {
	var ids []events.Digest
	switch e := event.(type) {
	case events.Intent:
		if e.Attempt == 1 {
			ids = append(ids, e.EffectID)
		}
	case events.Imported, events.Released, events.CheckAsked:
		ids = append(ids, current.EffectID)
	case events.Checked:
		ids = append(ids, events.EffectID(op.Address.String(), op.ID, e.About))
	case events.Purged:
		if e.Dispatched {
			ids = e.EffectIDs
		}
	}
	for _, id := range ids {
		refs = append(refs, projections.EffectRef(id))
	}
	return refs
}
