package review_test

import (
	"testing"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
	"countersign.example/countersign/review"
)

// loss comes after every event of these stories' operations.
var loss = events.Recovery{Seq: 100, Confirmed: true}

func release(r events.Recovery, by string, unchecked bool) move {
	return func(s *story) (events.Event, error) {
		return s.op.Release(r, events.Released{Act: events.Act{By: by}, Unchecked: unchecked}, s.now)
	}
}

// check has the target give one answer about a suspect, and absent about the others.
func check(suspect int, answer events.Answer) move {
	return func(s *story) (events.Event, error) {
		verdicts := make([]events.Verdict, len(s.op.Suspects()))
		for i := range verdicts {
			verdicts[i].Answer = events.Absent
		}
		verdicts[suspect].Answer = answer
		return s.op.Check(verdicts, s.now)
	}
}

func TestReleaseAfterALoss(t *testing.T) {
	released, waived, unsure := release(loss, "ops", false), release(loss, "ops", true), check(0, events.Unknown)
	const approved = events.StatusApproved
	run(t, []scenario{
		{name: "principals are confirmed first", given: history{allowed}, when: release(events.Recovery{Seq: 100}, "ops", false), refused: review.ErrUnconfirmed},
		{name: "a release is repeatable", given: history{allowed, released}, when: released},
		{name: "what has ended needs none", given: history{allowed, cancel}, when: released},
		{name: "the requester may release to the check", given: history{allowed}, when: release(loss, "agent", false), then: approved},
		{name: "no waiver before the question", given: history{allowed}, when: waived, refused: review.ErrNotYetChecked},
		{name: "no waiver before the answer", given: history{allowed, released}, when: waived, refused: review.ErrNotYetChecked},
		{name: "a waiver after unknown", given: history{allowed, released, unsure}, when: waived, then: approved},
		{name: "not by the requester", given: history{allowed, released, unsure}, when: release(loss, "agent", true), refused: ledger.ErrOwnAttempt},
		{name: "nor by an executor", given: history{allowed, begin, finish(events.FailedBeforeSend), released, unsure}, when: release(loss, "runner", true), refused: ledger.ErrOwnAttempt},
		{name: "the same unknown adds nothing", given: history{allowed, released, unsure}, when: unsure},
		{name: "an answer that nobody asked for adds nothing", given: history{allowed}, when: check(0, events.Present)},
		{name: "present completes", given: history{allowed, released}, when: check(0, events.Present), then: events.StatusCompleted},
		{name: "a lost version blocks", given: history{allowed, released}, when: check(1, events.Present), then: events.StatusBlocked},
		{name: "a timer still escalates", given: history{proposed, after(30 * time.Minute)}, then: events.StatusEscalated,
			when: func(s *story) (events.Event, error) { return s.op.Tick(loss, s.now) }},
	})
}

func TestWhatALossHoldsAndHides(t *testing.T) {
	released, ended := release(loss, "ops", false), loss
	ended.Ended = true
	for name, c := range map[string]struct {
		given    history
		hold     review.Hold
		presence events.Answer
	}{
		"unreleased":         {history{allowed}, review.HeldUnreleased, events.Unknown},
		"released":           {history{allowed, released}, review.HeldUnchecked, events.Unknown},
		"unknown":            {history{allowed, released, check(1, events.Unknown)}, review.HeldUnchecked, events.Unknown},
		"absent":             {history{allowed, released, check(0, events.Absent)}, review.NotHeld, events.Absent},
		"waived":             {history{allowed, released, check(0, events.Unknown), release(loss, "ops", true)}, review.NotHeld, events.Absent},
		"purged after a run": {history{allowed, released, check(1, events.Present), remove(true), purge}, review.NotHeld, events.Unknown},
	} {
		if op := tell(t, c.given...).op; op.HeldBy(ended) != c.hold || op.PresenceAfter(ended) != c.presence {
			t.Errorf("%s: held by %q, and %s", name, op.HeldBy(ended), op.PresenceAfter(ended))
		}
	}
	later := tell(t, allowed).op
	later.FirstSeq, later.OpenedSeq = loss.Seq+1, loss.Seq+1
	if later.HeldBy(ended) != review.NotHeld || later.PresenceAfter(ended) != events.Absent || later.HeldBy(loss) != review.HeldUnchecked {
		t.Error("a later proposal is checked until the mode ends, and no longer")
	}
}
