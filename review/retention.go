package review

import (
	"time"

	"countersign.example/countersign/events"
)

func (o Operation) stepRetention(event events.Event, now time.Time) (next Operation, handled bool, err error) {
	switch e := event.(type) {
	case events.Held:
		o.Held = true
	case events.HoldLifted:
		o.Held = false
	case events.Viewed:
		err = o.viewable(e, now)
	case events.Tombstoned:
		err, o.Tombstone = o.Deletable(), &e
	case events.Purged:
		if err = o.Purgeable(now); err == nil {
			o = o.restart(e)
		}
	default:
		return o, false, nil
	}
	return o, true, err
}

// restart gives the state after an event that makes all earlier history unnecessary.
func (o Operation) restart(event events.Event) Operation {
	next := Operation{Address: o.Address}
	switch e := event.(type) {
	case events.Purged:
		next.Purge, next.Tombstone = &e, &events.Tombstoned{By: e.By}
	case events.Closed:
		// The retention pin was part of what cannot be trusted, so it cannot bar a purge.
		next.Closed, next.Tombstone = true, &events.Tombstoned{By: e.By, Reason: e.Reason}
	}
	return next
}

// SetHold starts or lifts a legal hold.
func (o Operation) SetHold(held bool, by, reason string, now time.Time) (events.Event, error) {
	switch {
	case o.Exists() && o.Purge == nil && o.Status != events.StatusQuarantined && o.Held == held:
		return nil, nil
	case held:
		return o.decide(events.Held{By: by, Reason: reason}, now)
	}
	return o.decide(events.HoldLifted{By: by, Reason: reason}, now)
}

// View records that someone is about to see sensitive content.
func (o Operation) View(v events.Viewed, now time.Time) (events.Event, error) {
	if o.RetainUntil.Before(v.ExpiresAt) {
		v.ExpiresAt = o.RetainUntil
	}
	return o.decide(v, now)
}

func (o Operation) viewable(v events.Viewed, now time.Time) error {
	switch {
	case o.Tombstone != nil:
		return ErrNotFound
	case o.RetainUntil.IsZero():
		return ErrNoRetention
	case !now.Before(v.ExpiresAt):
		return ErrNotFound
	}
	return nil
}

// Deletable refuses an operation that must stay visible.
func (o Operation) Deletable() error {
	_, doubtAt := o.Doubtful()
	switch {
	case o.Held:
		return ErrHeld
	case !doubtAt.IsZero():
		return ErrUnsettled
	}
	return nil
}

// Delete adds a tombstone. An erasure adds its own over an ordinary one.
func (o Operation) Delete(t events.Tombstoned, now time.Time) (events.Event, error) {
	if o.Purge != nil || (o.Tombstone != nil && (o.Tombstone.Erasure || !t.Erasure)) {
		return nil, nil
	}
	return o.decide(t, now)
}

// Purgeable refuses an operation whose content must still be kept.
func (o Operation) Purgeable(now time.Time) error {
	if err := o.Deletable(); err != nil {
		return err
	}
	switch {
	case o.Tombstone == nil:
		return ErrNotTombstoned
	case o.Tombstone.Erasure || o.Closed:
		return nil
	case o.RetainUntil.IsZero():
		return ErrNoRetention
	case now.Before(o.RetainUntil):
		return ErrRetained
	}
	return nil
}

// Mark gives the purge marker for the stored messages that are to be erased.
func (o Operation) Mark(by string, stored []events.Link, r events.Recovery, now time.Time) (events.Event, error) {
	if o.Purge != nil {
		return nil, nil
	}
	marker := events.Purged{By: by, LastRevision: o.Revision, Erased: stored}
	marker.Dispatched = o.Dispatched() || o.Unaccounted(r)
	for _, v := range o.Versions {
		marker.EffectIDs = append(marker.EffectIDs, v.EffectID)
	}
	return o.decide(marker, now)
}

// Close ends a quarantine. The id stays taken, and whether it ran stays unknown.
func (o Operation) Close(c events.Closed, now time.Time) (events.Event, error) {
	if o.Closed {
		return nil, nil
	}
	return o.decide(c, now)
}

func (o Operation) closed(c events.Closed) (Operation, error) {
	if o.Status != events.StatusQuarantined {
		return o, ErrNotQuarantined
	}
	return o.restart(c), nil
}
