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
