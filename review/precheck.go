package review

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
)

// Unchecked lists the dispatched earlier versions that the target must be asked
// about before the current, approved version runs.
func (o Operation) Unchecked() []*Version {
	if o.Status != events.StatusApproved || o.Current().Prechecked {
		return nil
	}
	var earlier []*Version
	for i := range o.Versions {
		if v := &o.Versions[i]; len(v.Effect.Attempts) > 0 && v.WaivedFor != len(o.Versions) {
			earlier = append(earlier, v)
		}
	}
	return earlier
}

// clears says that a verdict lets a later version run. The earlier one failed
// definitely or by attestation, which stands where no verifier can speak.
func clears(v events.Verdict) bool {
	return v.Answer == events.Absent || v.Reason == events.ReasonNoVerifier || v.Reason == events.ReasonTargetChanged
}

// Precheck takes one verdict for each version in Unchecked, asked at askedAt. One
// present blocks the operation. An unknown puts its version in doubt, until the
// target can say or an operator resolves it.
func (o Operation) Precheck(verdicts []events.Verdict, askedAt, now time.Time) (events.Event, error) {
	unchecked := o.Unchecked()
	if len(unchecked) == 0 || len(unchecked) != len(verdicts) {
		return nil, nil
	}
	var check events.Prechecked
	var question events.Event
	cleared := true
	for i, v := range unchecked {
		check = events.Prechecked{Version: len(o.Versions), About: v.Version, Verdict: v.Effect.Trusted(verdicts[i], askedAt)}
		switch {
		case check.Verdict.Answer == events.Present:
			return o.decide(check, now)
		case clears(check.Verdict):
			continue
		case check.Verdict.Reason != events.ReasonWithinLag && v.Effect.QuestionedAt.IsZero():
			question = check
		}
		cleared = false
	}
	switch {
	case cleared:
		return o.decide(check, now)
	case question != nil:
		return o.decide(question, now)
	}
	return nil, nil
}

func (o Operation) prechecked(p events.Prechecked, now time.Time) (Operation, error) {
	switch {
	case p.Version != len(o.Versions) || o.Status != events.StatusApproved:
		return o, ErrNotApproved
	case !slices.ContainsFunc(o.Unchecked(), func(v *Version) bool { return v.Version == p.About }):
		return o, errMalformedEvent
	case p.Verdict.Answer != events.Present && clears(p.Verdict):
		next, v := o.forked(p.Version)
		v.Prechecked = true
		return next, nil
	}
	o, earlier := o.forked(p.About)
	if earlier.Effect = earlier.Effect.Recheck(p.Verdict, now); earlier.Effect.Verified {
		return o.denied(events.Denied{Version: p.Version, Cause: events.CauseAlreadyHappened})
	}
	return o, nil
}

// withoutIdleQuestions ends the doubts that a check raised, once no version waits for them.
func (o Operation) withoutIdleQuestions() Operation {
	for i := range o.Versions {
		if !o.Versions[i].Effect.QuestionedAt.IsZero() && len(o.Unchecked()) == 0 {
			var v *Version
			o, v = o.forked(i + 1)
			v.Effect.QuestionedAt = time.Time{}
		}
	}
	return o
}
