// Package ledger decides what may happen next to one external effect. It does
// no I/O and reads no clock; only the target knows what really occurred.
//
// An attempt that may have taken effect is repeated in one case alone: a verifier
// said absent, the target deduplicates on the effect ID, and its dedupe window
// outlasts the new lease.
package ledger

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
)

// State is how far an effect has come.
type State int

// The states of an effect.
const (
	Unstarted State = iota
	// InFlight has an intent and as yet neither an outcome nor a verdict.
	InFlight
	// Retrying has provably had no effect and has attempts left.
	Retrying
	// Uncertain may have happened.
	Uncertain
	Succeeded
	Failed
)

// Attestation is what operators said about an effect that no verifier could settle.
type Attestation string

// The two attestations.
const (
	AttestedHappened Attestation = "happened"
	AttestedDidNot   Attestation = "did_not_happen"
)

// Attempt is one intent and what became of it.
type Attempt struct {
	events.Intent
	StartedAt time.Time
	// Result is zero until the executor reports.
	Result  events.Result
	EndedAt time.Time
	// Lapsed says that the lease ran out and the reconciler took over.
	Lapsed bool
}

// Reported says whether the executor's own outcome is stored.
func (a *Attempt) Reported() bool { return a.Result.Outcome != "" }

// mayHaveActed is true of an attempt that neither succeeded nor definitely failed.
func (a *Attempt) mayHaveActed() bool {
	return !a.Reported() || a.Result.Outcome == events.UnknownOutcome
}

// Effect is the ledger of one proposal version. Its methods never change it.
type Effect struct {
	Attempts []Attempt
	// Verdict is the latest verdict on the latest attempt.
	Verdict   events.Verdict
	VerdictAt time.Time
	Verified  bool
	// Resolutions are the operators' words so far; Attested is set once enough agree.
	Resolutions []events.Resolved
	Attested    Attestation
	// ContradictedAt is when a late outcome or verdict disagreed with how the effect was settled.
	ContradictedAt time.Time
	// QuestionedAt is when the target could not confirm a failure on which a later version rests.
	QuestionedAt time.Time
}

// noAttempt stands in for an attempt that does not exist.
var noAttempt Attempt

// Last is the latest attempt, or zero. It is shared and only for reading.
func (e *Effect) Last() *Attempt {
	if len(e.Attempts) == 0 {
		return &noAttempt
	}
	return &e.Attempts[len(e.Attempts)-1]
}

// State derives the effect's state. A failure never outweighs an earlier attempt that may have acted.
func (e *Effect) State() State {
	if len(e.Attempts) == 0 {
		return Unstarted
	}
	last := e.Last()
	switch {
	case e.Attested == AttestedDidNot:
		return Failed
	case e.Verified || e.Attested == AttestedHappened || success(e.Attempts) != nil:
		return Succeeded
	case last.Result.Outcome == "" && !last.Lapsed:
		return InFlight
	case e.unsure():
		return Uncertain
	case (last.Result.Outcome == events.FailedBeforeSend || last.Result.NotProcessed) && e.attemptsLeft():
		return Retrying
	}
	return Failed
}

// unsure reports whether any attempt may have acted.
func (e *Effect) unsure() bool {
	for i := range e.Attempts {
		if e.Attempts[i].mayHaveActed() {
			return true
		}
	}
	return false
}

// success is the result of the first attempt that succeeded, or nil.
func success(attempts []Attempt) *events.Result {
	for i := range attempts {
		if result := &attempts[i].Result; result.Outcome == events.Succeeded {
			return result
		}
	}
	return nil
}

// attemptsLeft does not count attempts that Countersign itself called off.
func (e *Effect) attemptsLeft() bool {
	used := 0
	for _, a := range e.Attempts {
		calledOff := a.Result.Class == events.ClassPaused || a.Result.Class == events.ClassAuthorityGone
		if a.Result.Outcome != events.FailedBeforeSend || !calledOff {
			used++
		}
	}
	return used < e.Last().Target.MaxAttempts
}

// Outcome is the outcome of the effect as a whole; it is empty while there is none.
func (e *Effect) Outcome() events.OutcomeKind {
	switch state := e.State(); {
	case state == Succeeded:
		return events.Succeeded
	case state == Uncertain:
		return events.UnknownOutcome
	case e.Attested == AttestedDidNot:
		return events.FailedAfterSend
	}
	return e.Last().Result.Outcome
}

// Receipt is the result that stands for the effect, filled in from the verdict
// where the executor's own report was lost.
func (e *Effect) Receipt() events.Result {
	result := e.Last().Result
	if first := success(e.Attempts); first != nil {
		result = *first
	}
	if !result.Outcome.Valid() && e.Last().Lapsed {
		result.Class = events.ClassLeaseLapsed
	}
	if e.State() == Succeeded && result.Outcome != events.Succeeded {
		result = events.Result{}
	}
	if e.Verified && result.ExternalID == "" {
		result.ExternalID = e.Verdict.ExternalID
	}
	if e.Verified && result.Fields == nil {
		result.Fields = e.Verdict.Fields
	}
	result.Outcome = e.Outcome()
	return result
}

// Confirming reports whether a success still waits for a verifier's present.
func (e *Effect) Confirming() bool {
	return e.State() == Succeeded && !e.Verified && e.Attested == "" && e.Verdict.Reason != events.ReasonNoVerifier
}

// RanBy reports whether the principal was the executor of any attempt.
func (e *Effect) RanBy(principal string) bool {
	return slices.ContainsFunc(e.Attempts, func(a Attempt) bool { return a.Executor == principal })
}
