package review_test

import (
	"testing"
	"time"

	"countersign.example/countersign/events"
)

func TestAResendThatComesTooLateIsGivenUp(t *testing.T) {
	moved := target(2 * time.Hour)
	moved.Digest = "b"
	for name, c := range map[string]struct {
		first, now events.TargetTerms
		wait       time.Duration
	}{
		"the window has closed":    {target(time.Minute), target(time.Minute), time.Minute},
		"the approval has expired": {target(2 * time.Hour), target(2 * time.Hour), time.Hour},
		"the target has moved":     {target(2 * time.Hour), moved, 0},
	} {
		s := tell(t, allowed, beginAt(c.first), quiet, verdict(events.Absent), after(c.wait))
		if s.op.Standing().DispatchAt == 0 {
			t.Fatalf("%s: no resend was due", name)
		}
		_, err := s.play(func(s *story) (events.Event, error) {
			return s.op.Dispatch(events.Intent{Target: c.now, LeaseUntil: s.now.Add(lease), Authority: events.Authority{Policy: "p"}}, s.now)
		})
		if standing := s.op.Standing(); err != nil || standing.DispatchAt != 0 || standing.DoubtAt == 0 || len(s.op.Current().Effect.Attempts) != 1 {
			t.Errorf("%s: got %v and %+v, want one attempt, in doubt and no longer due", name, err, standing)
		}
	}
}

func TestOnlyWhatWasOpenAtALossIsUnaccounted(t *testing.T) {
	loss := events.Recovery{Seq: 2}
	for name, c := range map[string]struct {
		given history
		want  bool
	}{
		"still open":               {history{proposed}, true},
		"ended after the loss":     {history{proposed, claim("ann"), cancel}, true},
		"ended before, held after": {history{proposed, cancel, hold(true)}, false},
		"in doubt, attested later": {history{allowed, begin, quiet, resolve("ops", false)}, false},
	} {
		if got := tell(t, c.given...).op.Unaccounted(loss); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnImportOutweighsAnEarlierAbsent(t *testing.T) {
	s := tell(t, allowed, begin, quiet, verdict(events.Absent), resolve("ops", false), reopen(1, 1), func(s *story) (events.Event, error) {
		return s.op.Import(events.Imported{Kind: "refund", ActionDigest: s.op.Current().ActionDigest}, s.now)
	})
	first, second := s.op.Versions[0].EffectID, s.op.Versions[1].EffectID
	if s.op.Presence() != events.Present || !s.op.Superseded(first) || s.op.Superseded(second) {
		t.Errorf("it is %s; superseded: %v and %v", s.op.Presence(), s.op.Superseded(first), s.op.Superseded(second))
	}
}
