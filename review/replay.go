package review

import (
	"time"

	"countersign.example/countersign/events"
)

// Apply replays one verified record. Any error wraps events.ErrCorrupt.
func (o Operation) Apply(r events.Record) (Operation, error) {
	fresh, couldRun := !o.Exists() || o.Status == events.StatusQuarantined, o.deniable()
	switch {
	case fresh && r.StartsReplay() && r.Prev.Seq != 0:
		o = Operation{}.restart(r.Event)
	case r.Revision != o.Revision+1 || r.Prev != o.Head:
		return Operation{}, events.Corrupt("an event does not link to the one before it")
	case o.Exists() && r.Address != o.Address:
		return Operation{}, events.Corrupt("an event belongs to another operation")
	default:
		o.Address = r.Address
		next, err := o.step(r.Event, r.Time)
		if err != nil {
			return Operation{}, events.Corrupt("illegal " + string(events.TypeOf(r.Event)) + " event: " + err.Error())
		}
		o = next
	}
	o.Address, o.Revision, o.UpdatedAt = r.Address, r.Revision, r.Time
	o.Status = o.status()
	o.stopped = couldRun && !o.deniable()
	return o.withoutIdleQuestions().StoredAt(r.Event, r.Link), nil
}

// StoredAt completes the state after an event, once its place in the stream is known.
func (o Operation) StoredAt(event events.Event, link events.Link) Operation {
	if o.Head = link; o.stopped {
		o.stoppedSeq = link.Seq
	}
	switch event.(type) {
	case events.Proposed:
		o.FirstSeq, o.OpenedSeq = link.Seq, link.Seq
	case events.Reopened:
		o.OpenedSeq = link.Seq
	}
	return o
}

// decide returns the event if it is a legal next step.
func (o Operation) decide(e events.Event, now time.Time) (events.Event, error) {
	if _, err := o.step(e, now); err != nil {
		return nil, err
	}
	return e, nil
}

// step holds the rules of every transition.
func (o Operation) step(event events.Event, now time.Time) (Operation, error) {
	switch e := event.(type) {
	case events.Proposed:
		return o.proposed(e, now)
	case events.Imported:
		return o.imported(e, now)
	case events.Closed:
		return o.closed(e)
	}
	switch {
	case o.Status == events.StatusQuarantined:
		return o, ErrQuarantined
	case !o.Exists() || o.Purge != nil:
		return o, ErrNotFound
	}
	if next, handled, err := o.stepRetention(event, now); handled {
		return next, err
	}
	if next, handled, err := o.stepLedger(event, now); handled {
		return next, err
	}
	if o.Tombstone != nil {
		return o, ErrNotFound
	}
	return o.stepReview(event, now)
}

func (o Operation) stepReview(event events.Event, now time.Time) (Operation, error) {
	switch e := event.(type) {
	case events.Edited:
		return o.edited(e, now)
	case events.Reopened:
		return o.reopened(e, now)
	case events.Claimed:
		return o.claimed(e, now)
	case events.Approved:
		return o.voted(e.Act, true, now)
	case events.Rejected:
		return o.voted(e.Act, false, now)
	case events.Escalated:
		return o.escalated(e, now)
	case events.Canceled:
		return o.canceled(e)
	case events.Expired:
		return o.expired(e, now)
	case events.Denied:
		return o.denied(e)
	case events.Prechecked:
		return o.prechecked(e, now)
	case events.Released, events.CheckAsked, events.Checked:
		return o.stepRecovery(e, now)
	case events.Intent:
		return o.intended(e, now)
	}
	return o, errMalformedEvent
}
