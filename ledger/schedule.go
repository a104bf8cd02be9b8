package ledger

import (
	"time"

	"countersign.example/countersign/events"
)

const (
	maxBackoff = 5 * time.Minute
	// recheckAfter is the first pause between verdicts; the reconciler lengthens it.
	recheckAfter = 500 * time.Millisecond
	// ConfirmWithin is how long a success may go unverified before it is flagged.
	ConfirmWithin = 10 * time.Minute
)

// QuietAt is from when nothing sent so far can still come to show at the target.
// Before it, absent proves nothing.
func (e *Effect) QuietAt() time.Time {
	var quiet time.Time
	for _, a := range e.Attempts {
		end := a.EndedAt
		if a.mayHaveActed() && a.LeaseUntil.After(end) {
			end = a.LeaseUntil
		}
		if end = end.Add(a.Target.Lag.Std()); end.After(quiet) {
			quiet = end
		}
	}
	return quiet
}

// NextAttemptAt is when a retry or a safe resend is due, or zero if none is.
func (e *Effect) NextAttemptAt() time.Time {
	last := e.Last()
	switch state := e.State(); {
	case state == Retrying:
		const longestShift = 16
		wait := min(last.Target.Backoff.Std(), maxBackoff) << min(len(e.Attempts)-1, longestShift)
		return last.EndedAt.Add(min(wait, maxBackoff))
	case state == Uncertain && e.mayResend(last.Target, e.VerdictAt.Add(last.LeaseUntil.Sub(last.StartedAt))):
		return e.VerdictAt
	}
	return time.Time{}
}

// mayResend takes the shortest window that the target has been said to have.
func (e *Effect) mayResend(target events.TargetTerms, leaseUntil time.Time) bool {
	window := target.DedupeWindow
	for _, a := range e.Attempts {
		if a.Target.Digest != target.Digest {
			return false
		}
		window = min(window, a.Target.DedupeWindow)
	}
	return e.Verdict.Answer == events.Absent && e.attemptsLeft() && len(e.Resolutions) == 0 &&
		window > 0 && leaseUntil.Before(e.Attempts[0].StartedAt.Add(window.Std()))
}

// VerifyAt is when the target should next be asked, or zero if it need not be.
func (e *Effect) VerifyAt() time.Time {
	switch state := e.State(); {
	case state == InFlight:
		return e.Last().LeaseUntil
	case state != Uncertain && !e.Confirming():
		return time.Time{}
	case e.Verdict.Answer != "":
		return e.VerdictAt.Add(recheckAfter)
	case e.Last().Reported():
		return e.Last().EndedAt
	}
	return e.Last().LeaseUntil
}

// DoubtAt is from when a person should look at the effect, or zero if nobody need.
func (e *Effect) DoubtAt() time.Time {
	if !e.ContradictedAt.IsZero() {
		return e.ContradictedAt
	}
	if !e.QuestionedAt.IsZero() {
		return e.QuestionedAt
	}
	switch state := e.State(); {
	case state == InFlight || state == Uncertain:
		for _, a := range e.Attempts {
			if !a.Reported() {
				return a.LeaseUntil
			}
			if a.mayHaveActed() {
				return a.EndedAt
			}
		}
	case e.Confirming() && e.Verdict.Answer == events.Absent:
		return e.VerdictAt
	case e.Confirming():
		return e.QuietAt().Add(ConfirmWithin)
	}
	return time.Time{}
}

// InDoubt reports whether an operator may resolve the effect.
func (e *Effect) InDoubt(now time.Time) bool {
	at := e.DoubtAt()
	unconfirmed := e.Confirming() && e.Verdict.Answer != ""
	return unconfirmed || (!at.IsZero() && (!now.Before(at) || e.State() == Uncertain))
}

// Trusted is the verdict as far as it can be believed, given when the target was asked.
func (e *Effect) Trusted(v events.Verdict, askedAt time.Time) events.Verdict {
	if v.Answer == events.Absent && askedAt.Before(e.QuietAt()) {
		return events.Verdict{Answer: events.Unknown, Reason: events.ReasonWithinLag, Verifier: v.Verifier}
	}
	return v
}

// IsNews reports whether a verdict is worth an event.
func (e *Effect) IsNews(v events.Verdict) bool {
	switch {
	case e.VerifyAt().IsZero():
		return false
	case e.State() == InFlight:
		return true // It also records that the lease lapsed.
	case v.Reason == events.ReasonWithinLag:
		return false
	}
	return v.Answer != e.Verdict.Answer || v.Reason != e.Verdict.Reason
}
