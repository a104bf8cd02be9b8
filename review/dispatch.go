package review

import (
	"cmp"
	"errors"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
)

// NextAttemptAt is when the current version may next be attempted, or zero if it may not.
func (o Operation) NextAttemptAt() time.Time {
	v := o.Current()
	switch {
	case o.Status == events.StatusApproved && len(o.Unchecked()) == 0:
		return v.ApprovedAt
	case o.Status == events.StatusResuming && v.Ended == "":
		return v.Effect.NextAttemptAt()
	}
	return time.Time{}
}

// Begin completes an intent of which the executor has filled in Target,
// Authority, Executor, LeaseUntil and NonceDigest.
func (o Operation) Begin(i events.Intent, now time.Time) (events.Event, error) {
	v := o.Current()
	i.Version, i.Attempt, i.Kind = v.Version, len(v.Effect.Attempts)+1, o.Kind
	i.EffectID, i.ActionDigest, i.Correlation = v.EffectID, v.ActionDigest, cmp.Or(i.Correlation, v.Correlation)
	return o.decide(i, now)
}

// Dispatch is Begin for an executor that has found the operation due. A resend that
// has become unsafe while it waited is given up, so that it is not left due for ever.
func (o Operation) Dispatch(i events.Intent, now time.Time) (events.Event, error) {
	event, err := o.Begin(i, now)
	resend := o.Current().Effect.State() == ledger.Uncertain && !o.NextAttemptAt().IsZero()
	if resend && (errors.Is(err, ledger.ErrNoResend) || errors.Is(err, ErrExpired)) {
		return o.Deny(events.Denied{Cause: events.CauseResendUnsafe}, now)
	}
	return event, err
}

func (o Operation) intended(i events.Intent, now time.Time) (Operation, error) {
	v := o.Current()
	effect, err := v.Effect.Begin(i, now)
	switch {
	case i.Version != v.Version || i.EffectID != v.EffectID || i.ActionDigest != v.ActionDigest:
		return o, ledger.ErrOtherEffect
	case o.Happened():
		return o, ledger.ErrSettled
	case v.ApprovedAt.IsZero() || v.Ended != "":
		return o, ErrNotApproved
	case err != nil:
		return o, err
	case !now.Before(v.Terms.ExpiresAt):
		return o, ErrExpired
	case len(o.Unchecked()) > 0:
		return o, ErrUnchecked
	}
	o, v = o.forked(v.Version)
	v.Effect, v.Check.Asked = effect, 0
	return o, nil
}

// Deny blocks the current version. It is a no-op if nothing more would run anyway.
// An uncertain attempt stays uncertain, and is no longer resent.
func (o Operation) Deny(d events.Denied, now time.Time) (events.Event, error) {
	if !o.deniable() {
		return nil, nil
	}
	d.Version = len(o.Versions)
	return o.decide(d, now)
}

func (o Operation) deniable() bool { return o.Waiting() || !o.NextAttemptAt().IsZero() }

func (o Operation) denied(d events.Denied) (Operation, error) {
	v := o.Current()
	if d.Version != v.Version || !o.deniable() {
		return o, ErrEnded
	}
	o, v = o.forked(v.Version)
	v.Ended, v.Denial = events.StatusBlocked, d
	return o, nil
}
