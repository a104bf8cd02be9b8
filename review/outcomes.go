package review

import (
	"cmp"
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
)

// stepLedger handles the events that record what happened at the target. No hold,
// tombstone, expiry or later version stands in their way.
func (o Operation) stepLedger(event events.Event, now time.Time) (next Operation, handled bool, err error) {
	var version int
	var change func(*Version) (ledger.Effect, error)
	switch e := event.(type) {
	case events.Renewed:
		version, change = e.Version, func(v *Version) (ledger.Effect, error) { return v.Effect.Renew(e, now) }
	case events.Outcome:
		version, change = e.Version, func(v *Version) (ledger.Effect, error) { return v.Effect.Report(e, now) }
	case events.Reconciled:
		version, change = e.Version, func(v *Version) (ledger.Effect, error) { return v.Effect.Reconcile(e, now) }
	case events.Resolved:
		if o.RequestedBy(e.By) {
			return o, true, ledger.ErrOwnAttempt
		}
		version, change = e.Version, func(v *Version) (ledger.Effect, error) { return v.Effect.Resolve(e, v.Terms.Resolvers, now) }
	default:
		return o, false, nil
	}
	v, ok := o.Version(version)
	if !ok {
		return o, true, ErrStaleVersion
	}
	effect, err := change(v)
	if err != nil {
		return o, true, err
	}
	next, v = o.forked(version)
	if !v.Effect.QuestionedAt.IsZero() && effect.QuestionedAt.IsZero() {
		v.WaivedFor = len(o.Versions)
	}
	v.Effect = effect
	if version < len(o.Versions) && v.Effect.State() == ledger.Succeeded && next.deniable() {
		// A late success of an earlier version makes the current one a repeat.
		next, err = next.denied(events.Denied{Version: len(o.Versions), Cause: events.CauseAlreadyHappened})
	}
	return next, true, err
}

// Finish records the outcome of the attempt that the intent began, with a verdict
// if one came in time. Repeating it changes nothing.
func (o Operation) Finish(i events.Intent, result events.Result, verdict events.Verdict, now time.Time) (events.Event, error) {
	v, _ := o.Version(i.Version)
	if i.Attempt >= 1 && i.Attempt <= len(v.Effect.Attempts) && v.Effect.Attempts[i.Attempt-1].Result.Outcome == result.Outcome && result.Outcome.Valid() {
		return nil, nil
	}
	if verdict.Answer != events.Present && verdict.Reason != events.ReasonNoVerifier {
		verdict = events.Verdict{} // Asked this soon, any other answer may be the target's lag.
	}
	return o.decide(events.Outcome{
		Version: i.Version, Attempt: i.Attempt, EffectID: i.EffectID, ActionDigest: i.ActionDigest,
		Result: result, Verdict: verdict,
	}, now)
}

// Renew extends the lease of the attempt that the intent began.
func (o Operation) Renew(i events.Intent, until, now time.Time) (events.Event, error) {
	if until.Before(i.LeaseUntil) {
		until = i.LeaseUntil
	}
	return o.decide(events.Renewed{Version: i.Version, Attempt: i.Attempt, LeaseUntil: until}, now)
}

// Unverified is the version that the target should next be asked about, and when.
// The time is zero if there is none.
func (o Operation) Unverified() (*Version, time.Time) {
	return o.earliest((*ledger.Effect).VerifyAt)
}

// Doubtful is the version that a person should look at, and from when.
// The time is zero if there is none.
func (o Operation) Doubtful() (*Version, time.Time) {
	return o.earliest((*ledger.Effect).DoubtAt)
}

func (o Operation) earliest(timeOf func(*ledger.Effect) time.Time) (first *Version, at time.Time) {
	first = &noVersion
	for i := range o.Versions {
		v := &o.Versions[i]
		if len(v.Effect.Attempts) == 0 {
			continue
		}
		if t := timeOf(&v.Effect); !t.IsZero() && (at.IsZero() || t.Before(at)) {
			first, at = v, t
		}
	}
	return first, at
}

// Reconcile records what the target said at askedAt about a version, as it stood
// when the question was put. An outdated or unchanged verdict is a no-op.
func (o Operation) Reconcile(asked *Version, verdict events.Verdict, askedAt, now time.Time) (events.Event, error) {
	v, _ := o.Version(asked.Version)
	verdict = v.Effect.Trusted(verdict, askedAt)
	renewed := v.Effect.State() == ledger.InFlight && askedAt.Before(v.Effect.Last().LeaseUntil)
	if len(v.Effect.Attempts) != len(asked.Effect.Attempts) || renewed || !v.Effect.IsNews(verdict) {
		return nil, nil
	}
	return o.decide(events.Reconciled{Version: v.Version, Attempt: len(v.Effect.Attempts), Verdict: verdict}, now)
}

// Resolve records an operator's word. Version zero means the version in doubt.
func (o Operation) Resolve(r events.Resolved, now time.Time) (events.Event, error) {
	if r.Version == 0 {
		doubtful, at := o.Doubtful()
		if at.IsZero() && slices.ContainsFunc(o.Versions, func(v Version) bool { return v.Effect.HasResolution(r) }) {
			return nil, nil
		}
		r.Version = cmp.Or(doubtful.Version, len(o.Versions))
	}
	if v, _ := o.Version(r.Version); v.Effect.HasResolution(r) {
		return nil, nil
	}
	return o.decide(r, now)
}

// Superseded reports whether the effect ID is that of a version which provably
// had no effect, while another had.
func (o Operation) Superseded(effectID events.Digest) bool {
	return o.Happened() && slices.ContainsFunc(o.Versions, func(v Version) bool {
		done := v.Effect.State() == ledger.Succeeded || (o.Imported != nil && v.Version == len(o.Versions))
		return v.EffectID == effectID && !done && v.Effect.DoubtAt().IsZero()
	})
}

// Presence answers whether the operation took effect, from the ledger alone.
func (o Operation) Presence() events.Answer {
	_, doubtAt := o.Doubtful()
	v := o.Current()
	switch {
	case len(o.Versions) == 0 && o.Dispatched(), v.Denial.Cause == events.CauseAlreadyHappened && !o.Happened():
		return events.Unknown
	case o.Imported != nil, o.Happened() && v.Effect.Verdict.Answer != events.Absent, v.Effect.Attested == ledger.AttestedHappened:
		return events.Present
	case !doubtAt.IsZero():
		return events.Unknown
	}
	return events.Absent
}
