package sim_test

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/review"
)

// effect is a change to the world.
type effect struct {
	key events.Digest
	at  time.Duration
}

func (s *subject) acted(key events.Digest, by time.Duration) bool {
	return slices.ContainsFunc(s.effects, func(e effect) bool { return e.key == key && e.at <= by })
}

// call sends one request, which arrives within the timeout or never.
func (p *process) call(s *subject, v *review.Version) events.Result {
	intent, delay := v.Effect.Last().Intent, p.upTo(timeout/2)
	if p.wild && p.fault("stall before the call", 5) {
		p.sleep(p.upTo(time.Minute))
	}
	outcome := events.Succeeded
	switch {
	case p.fault("target unreachable", 8):
		outcome = events.FailedBeforeSend
	case p.fault("target refuses", 12):
		outcome = events.FailedAfterSend
	case p.fault("request lost", 4):
		outcome = events.UnknownOutcome
	default:
		p.after(delay, func() { p.receive(s, intent, string(v.Action)) })
		if p.fault("answer lost", 5) {
			outcome = events.UnknownOutcome
		}
	}
	p.sleep(delay + p.upTo(timeout/2))
	return events.Result{Outcome: outcome}
}

func (w *world) receive(s *subject, intent events.Intent, action string) {
	w.checkAuthority(s, intent, action)
	remembered := s.acted(intent.EffectID, w.elapsed) && (!w.forgets || !s.acted(intent.EffectID, w.elapsed-realWindow))
	if s.terms.DedupeWindow > 0 && remembered {
		w.note("deduplicated", s)
		return
	}
	w.note("effect", s)
	s.effects = append(s.effects, effect{intent.EffectID, w.elapsed})
	w.require(len(s.effects) == 1, s, "a duplicate effect")
}

func (p *process) ask(s *subject, v *review.Version) events.Verdict {
	p.hop()
	defer p.hop()
	switch {
	case s.verifier == "none":
		return events.Verdict{Answer: events.Unknown, Reason: events.ReasonNoVerifier}
	case s.verifier == "unknown" || p.fault("lookup fails", 5):
		return events.Verdict{Answer: events.Unknown}
	case s.verifier == "truthful" && s.acted(v.EffectID, p.elapsed-realLag):
		return events.Verdict{Answer: events.Present}
	}
	return events.Verdict{Answer: events.Absent}
}

// checkAuthority reads the events before the intent one by one, and asks the state machines nothing.
func (w *world) checkAuthority(s *subject, intent events.Intent, action string) {
	var draft events.Draft
	var voters []string
	var absent, doubted bool
	for _, r := range s.records {
		switch e := r.Event.(type) {
		case events.Proposed:
			draft = e.Draft
		case events.Edited:
			draft, voters = e.Draft, nil
		case events.Reopened:
			draft, voters, doubted = e.Draft, nil, false
		case events.Approved:
			voters = append(voters, e.By)
		case events.Rejected, events.Canceled, events.Expired, events.Denied:
			draft = events.Draft{}
		case events.Reconciled:
			absent, doubted = e.Verdict.Answer == events.Absent, true
		case events.Intent:
			if e.Version != intent.Version || e.Attempt != intent.Attempt {
				continue
			}
			revoked := func(name string) bool { return w.revokedAt[name] != 0 && w.revokedAt[name] < r.Link.Seq }
			w.require(draft.Version == e.Version && string(draft.Action) == action, s, "a call for an action that was not open")
			w.require(len(voters) >= draft.Terms.Quorum && !slices.ContainsFunc(voters, revoked), s, "a call without its votes")
			w.require(r.Time.Before(draft.Terms.ExpiresAt), s, "a call after expiry")
			if doubted && w.unreported(s, e, r.Revision) {
				w.require(absent && s.terms.DedupeWindow > 0, s, "a blind resend")
				w.note("resend", s)
			}
			return
		}
	}
	w.require(false, s, "a call without an intent")
}

// unreported says whether, before a revision, some earlier attempt of the version had no definite failure.
func (w *world) unreported(s *subject, intent events.Intent, revision int) bool {
	failures := 0
	for _, r := range s.records[:revision-1] {
		if o, ok := r.Event.(events.Outcome); ok && o.Version == intent.Version &&
			(o.Result.Outcome == events.FailedBeforeSend || o.Result.Outcome == events.FailedAfterSend) {
			failures++
		}
	}
	return failures < intent.Attempt-1
}

// checkRecord holds after every append: the ledger never says what is not so.
func (w *world) checkRecord(s *subject) {
	op, acted := s.head(), len(s.effects) > 0
	w.require(acted || (op.Status != events.StatusCompleted && op.Presence() != events.Present), s, "done, and the target has not acted")
	w.require(!acted || op.Presence() != events.Absent, s, "absent, and the target has acted")
	w.require(!op.Current().Effect.Verified || s.verifier == "truthful", s, "verified without a verifier's present")
}
