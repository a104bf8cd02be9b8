package review

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
)

// lostVersions is how many versions past the current one a check asks about.
// An edit or a reopening that was lost ran under an effect ID of its own.
const lostVersions = 3

// FoundAtTarget is the Verification of a receipt that a check took from the target.
const FoundAtTarget = "found-at-target"

// Check is what a version's target has said since the log lost events.
type Check struct {
	// Asked is the recovery that waits for an answer, and Cleared the one in which the effect was absent.
	Asked, Cleared uint64
	Verdict        events.Verdict
}

// Hold says why a recovery keeps an operation from running.
type Hold string

// The holds, in the order in which they end.
const (
	NotHeld         Hold = ""
	HeldUnconfirmed Hold = "awaiting_confirmation"
	HeldUnreleased  Hold = "awaiting_release"
	HeldUnchecked   Hold = "awaiting_check"
)

// HeldBy says what a recovery still demands before the next attempt. An
// operation from before the loss stays subject to it after the mode has ended.
func (o Operation) HeldBy(r events.Recovery) Hold {
	switch {
	case r.Seq == 0 || !o.deniable():
		return NotHeld
	case !r.Confirmed:
		return HeldUnconfirmed
	case o.OpenedSeq < r.Seq && o.Released != r.Seq:
		return HeldUnreleased
	case o.Current().Check.Cleared == r.Seq, r.Ended && o.FirstSeq > r.Seq:
		return NotHeld
	}
	return HeldUnchecked
}

// PresenceAfter is Presence in a log that may have lost the operation's attempts, or all of it.
func (o Operation) PresenceAfter(r events.Recovery) events.Answer {
	suspect := r.Active() || (o.Exists() && o.FirstSeq != 0 && o.FirstSeq < r.Seq)
	if answer := o.Presence(); answer != events.Absent || !suspect || o.Current().Check.Cleared == r.Seq {
		return answer
	}
	return events.Unknown
}

// Unaccounted reports that the operation was open when the log lost events, and
// that nobody has yet said whether it ran then. Ending it does not change that.
func (o Operation) Unaccounted(r events.Recovery) bool {
	wasOpen := o.OpenedSeq != 0 && o.OpenedSeq < r.Seq && (o.deniable() || o.stoppedSeq > r.Seq)
	return wasOpen && o.Current().Check.Cleared != r.Seq && o.Presence() == events.Absent
}

// AskCheck is what an executor stores in place of the intent of a held operation, if anything.
func (o Operation) AskCheck(r events.Recovery, now time.Time) (events.Event, error) {
	if o.HeldBy(r) != HeldUnchecked {
		return nil, nil
	}
	return o.askCheck(r, now)
}

func (o Operation) askCheck(r events.Recovery, now time.Time) (events.Event, error) {
	if o.Current().Check.Asked == r.Seq {
		return nil, nil
	}
	return o.decide(events.CheckAsked{Version: len(o.Versions), Recovery: r.Seq}, now)
}

// Release lets a held operation go on to its check or, on the operator's word, past it.
func (o Operation) Release(r events.Recovery, e events.Released, now time.Time) (events.Event, error) {
	check := o.Current().Check
	switch hold := o.HeldBy(r); {
	case hold == HeldUnconfirmed:
		return nil, ErrUnconfirmed
	case hold == NotHeld, hold == HeldUnchecked && !e.Unchecked:
		return nil, nil
	case e.Unchecked && (check.Asked != r.Seq || check.Verdict.Answer == ""):
		return nil, ErrNotYetChecked
	}
	e.Version, e.Recovery = len(o.Versions), r.Seq
	return o.decide(e, now)
}

// AwaitsCheck reports whether the target has yet to say that the effect is absent.
func (o Operation) AwaitsCheck() bool { return o.Current().Check.Asked != 0 && o.deniable() }

// Suspects lists the versions that may have run in the lost part of the log, the current one first.
func (o Operation) Suspects() []Version {
	current := o.Current()
	suspects := slices.Clone(o.Versions)
	slices.Reverse(suspects)
	for n := current.Version + 1; n <= current.Version+lostVersions; n++ {
		lost := Version{Draft: current.Draft}
		lost.Version, lost.EffectID = n, events.EffectID(o.Address.String(), o.ID, n)
		suspects = append(suspects, lost)
	}
	return suspects
}

// Check takes one verdict for each of the Suspects. Any present ends the
// operation, all absent clear it, and the same unknown as before is a no-op.
func (o Operation) Check(verdicts []events.Verdict, now time.Time) (events.Event, error) {
	suspects, check := o.Suspects(), o.Current().Check
	if !o.AwaitsCheck() || len(verdicts) != len(suspects) {
		return nil, nil
	}
	telling := slices.IndexFunc(verdicts, func(v events.Verdict) bool { return v.Answer == events.Present })
	if telling < 0 {
		telling = max(slices.IndexFunc(verdicts, func(v events.Verdict) bool { return v.Answer != events.Absent }), 0)
	}
	verdict := verdicts[telling]
	if verdict.Answer == check.Verdict.Answer && verdict.Reason == check.Verdict.Reason {
		return nil, nil
	}
	return o.decide(events.Checked{Version: len(o.Versions), Recovery: check.Asked, Verdict: verdict, About: suspects[telling].Version}, now)
}

func (o Operation) stepRecovery(event events.Event, now time.Time) (Operation, error) {
	if !o.deniable() {
		return o, ErrEnded
	}
	o, v := o.forked(len(o.Versions))
	switch e := event.(type) {
	case events.CheckAsked:
		if e.Version == v.Version {
			v.Check = Check{Asked: e.Recovery}
			return o, nil
		}
	case events.Released:
		if e.Unchecked && (o.RequestedBy(e.By) || v.Effect.RanBy(e.By)) {
			return o, ledger.ErrOwnAttempt
		}
		if e.Version == v.Version {
			o.Released, v.Check = e.Recovery, Check{Asked: e.Recovery}
			if e.Unchecked {
				v.Check = Check{Cleared: e.Recovery}
			}
			return o, nil
		}
	case events.Checked:
		if e.Version == v.Version && e.Recovery == v.Check.Asked {
			return o.checked(e, now)
		}
	}
	return o, errMalformedEvent
}

func (o Operation) checked(e events.Checked, now time.Time) (Operation, error) {
	o, v := o.forked(len(o.Versions))
	v.Check.Verdict = e.Verdict
	switch {
	case e.Verdict.Answer == events.Absent:
		v.Check.Asked, v.Check.Cleared = 0, e.Recovery
	case e.Verdict.Answer != events.Present:
	case e.About != v.Version:
		// What ran was another version, so this one has no receipt to show.
		o.RanUnrecorded = true
		return o.denied(events.Denied{Version: v.Version, Cause: events.CauseAlreadyHappened})
	default:
		v.Effect.Verified, v.Effect.Verdict, v.Effect.VerdictAt = true, e.Verdict, now
		if len(v.Effect.Attempts) == 0 {
			o.Imported = &events.Imported{
				ID: o.ID, Kind: o.Kind, ActionDigest: v.ActionDigest, FinishedAt: now, Verification: FoundAtTarget,
				Result: events.Result{Outcome: events.Succeeded, ExternalID: e.Verdict.ExternalID, Fields: e.Verdict.Fields},
			}
		}
	}
	return o, nil
}
