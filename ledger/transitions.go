package ledger

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
)

// Begin adds an attempt, if one may start now.
func (e Effect) Begin(intent events.Intent, now time.Time) (Effect, error) {
	switch state := e.State(); {
	case state == Succeeded || state == Failed:
		return e, ErrSettled
	case state == InFlight && now.Before(e.Last().LeaseUntil):
		return e, ErrLeaseHeld
	case state == InFlight, state == Uncertain && !e.mayResend(intent.Target, intent.LeaseUntil):
		return e, ErrNoResend
	case state == Retrying && now.Before(e.NextAttemptAt()):
		return e, ErrBackingOff
	case intent.Attempt != len(e.Attempts)+1 || !intent.LeaseUntil.After(now) || intent.Authority.Policy == "":
		return e, errMalformedEvent
	}
	e.Attempts = append(slices.Clip(e.Attempts), Attempt{Intent: intent, StartedAt: now})
	e.Verdict, e.VerdictAt = events.Verdict{}, time.Time{}
	return e, nil
}

// Renew extends a lease that has not lapsed.
func (e Effect) Renew(r events.Renewed, now time.Time) (Effect, error) {
	switch {
	case r.Attempt != len(e.Attempts) || r.Attempt == 0:
		return e, ErrNoSuchAttempt
	case e.State() != InFlight || !now.Before(e.Last().LeaseUntil):
		return e, ErrLeaseLapsed
	case r.LeaseUntil.Before(e.Last().LeaseUntil):
		return e, errMalformedEvent
	}
	e.Attempts = slices.Clone(e.Attempts)
	e.Attempts[r.Attempt-1].LeaseUntil = r.LeaseUntil
	return e, nil
}

// Report stores an executor's outcome, however late it comes.
func (e Effect) Report(o events.Outcome, now time.Time) (Effect, error) {
	if o.Attempt < 1 || o.Attempt > len(e.Attempts) {
		return e, ErrNoSuchAttempt
	}
	switch a := e.Attempts[o.Attempt-1]; {
	case o.EffectID != a.EffectID || o.ActionDigest != a.ActionDigest:
		return e, ErrOtherEffect
	case a.Reported():
		return e, ErrOutcomeStored
	case !o.Result.Outcome.Valid():
		return e, errMalformedEvent
	}
	e.Attempts = slices.Clone(e.Attempts)
	e.Attempts[o.Attempt-1].Result, e.Attempts[o.Attempt-1].EndedAt = o.Result, now

	happened := o.Result.Outcome == events.Succeeded || o.Verdict.Answer == events.Present
	nothingActed := success(e.Attempts) == nil && !e.unsure()
	switch {
	case happened && e.Attested == AttestedDidNot:
		e.ContradictedAt, e.Attested, e.Resolutions = now, "", nil
	case nothingActed && (e.Verified || e.Attested == AttestedHappened):
		e.ContradictedAt, e.Resolutions = now, nil
	}
	if !e.Verified && (o.Attempt == len(e.Attempts) || happened) {
		// An earlier verdict was given while this call was still running.
		e = e.withVerdict(o.Verdict, now)
	}
	return e, nil
}

// Reconcile stores a verdict that was asked for after the attempt's outcome or lease.
func (e Effect) Reconcile(r events.Reconciled, now time.Time) (Effect, error) {
	switch {
	case r.Attempt != len(e.Attempts) || r.Attempt == 0:
		return e, ErrStaleVerdict
	case e.State() == InFlight && now.Before(e.Last().LeaseUntil):
		return e, ErrLeaseHeld
	case e.VerifyAt().IsZero():
		return e, ErrSettled
	}
	if !e.Last().Reported() {
		e.Attempts = slices.Clone(e.Attempts)
		e.Attempts[r.Attempt-1].Lapsed = true
	}
	return e.withVerdict(r.Verdict, now), nil
}

func (e Effect) withVerdict(v events.Verdict, now time.Time) Effect {
	e.Verdict, e.VerdictAt = e.Trusted(v, now), now
	e.Verified = v.Answer == events.Present
	return e
}

// Recheck stores a verdict on an effect that was settled as failed. Present
// contradicts that, and unknown puts it to the operators again.
func (e Effect) Recheck(v events.Verdict, now time.Time) Effect {
	e = e.withVerdict(v, now)
	e.Resolutions = nil
	if e.Verified {
		e.ContradictedAt, e.Attested = now, ""
	} else {
		e.QuestionedAt = now
	}
	return e
}

// HasResolution reports whether this operator has already said the same.
func (e Effect) HasResolution(r events.Resolved) bool {
	return slices.ContainsFunc(e.Resolutions, func(o events.Resolved) bool { return o.By == r.By && o.Happened == r.Happened })
}

// Resolve adds an operator's word, in place of any earlier word of theirs. The
// doubt ends when the needed number of operators say the same.
func (e Effect) Resolve(r events.Resolved, needed int, now time.Time) (Effect, error) {
	switch {
	case e.RanBy(r.By):
		return e, ErrOwnAttempt
	case !r.Happened && e.Verified:
		return e, ErrVerified
	case !e.DoubtAt().IsZero() && !r.Happened && now.Before(e.QuietAt()):
		return e, ErrTooEarly
	case e.State() == InFlight && now.Before(e.Last().LeaseUntil):
		return e, ErrLeaseHeld
	case !e.InDoubt(now):
		return e, ErrNoDoubt
	}
	others := slices.DeleteFunc(slices.Clone(e.Resolutions), func(o events.Resolved) bool { return o.By == r.By })
	e.Resolutions = append(others, r) //nolint:gocritic // others is a fresh copy.
	for _, o := range e.Resolutions {
		if o.Happened == r.Happened {
			needed--
		}
	}
	if needed > 0 {
		return e, nil
	}
	e.Attested, e.ContradictedAt, e.QuestionedAt = AttestedDidNot, time.Time{}, time.Time{}
	if r.Happened {
		e.Attested = AttestedHappened
	}
	return e, nil
}
