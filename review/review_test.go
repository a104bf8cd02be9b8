package review_test

import (
	"errors"
	"testing"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
	"countersign.example/countersign/review"
)

type history = []move

// scenario expects an event and then a status, or a refusal, or neither: a no-op.
type scenario struct {
	name    string
	given   history
	when    move
	then    events.Status
	refused error
	// doubt says whether the operation is listed as unknown afterwards.
	doubt bool
}

func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			s := tell(t, c.given...)
			stored, err := s.play(c.when)
			if !errors.Is(err, c.refused) || stored != (c.then != "") || (stored && s.op.Status != c.then) {
				t.Fatalf("stored %v, status %s, refusal %v; want status %q, refusal %v", stored, s.op.Status, err, c.then, c.refused)
			}
			if doubt := s.op.Standing().InDoubt(s.now.UnixMilli()); doubt != c.doubt {
				t.Errorf("in doubt: %v", doubt)
			}
		})
	}
}

func TestReview(t *testing.T) {
	ann, bob, late := vote("ann", 1, true), vote("bob", 1, true), after(time.Hour)
	bound := propose("1", 2, func(p *events.Proposed) { p.TokenDigest = "t" })
	run(t, []scenario{
		{name: "a repeated proposal adds nothing", given: history{proposed, ann, bob, begin}, when: proposed},
		{name: "the first action still matches after an edit", given: history{proposed, edit("ann", 1, "2")}, when: proposed},
		{name: "another action conflicts", given: history{proposed}, when: propose("2", 2), refused: review.ErrConflict},
		{name: "one vote is short of quorum", given: history{proposed}, when: ann, then: events.StatusPending},
		{name: "quorum approves", given: history{proposed, ann}, when: bob, then: events.StatusApproved},
		{name: "a vote counts once", given: history{proposed, ann}, when: ann},
		{name: "a vote cannot be changed", given: history{proposed, ann}, when: vote("ann", 1, false), refused: review.ErrAlreadyVoted},
		{name: "a late retry adds nothing", given: history{proposed, ann, late}, when: ann},
		{name: "nobody approves their own", given: history{proposed}, when: vote("agent", 1, true), refused: review.ErrSelfApproval},
		{name: "one rejection ends it", given: history{proposed, ann}, when: vote("bob", 1, false), then: events.StatusRejected},
		{name: "an edit outdates the vote", given: history{proposed, edit("cy", 1, "2")}, when: ann, refused: review.ErrStaleVersion},
		{name: "an edit voids approval", given: history{proposed, ann, bob}, when: edit("cy", 1, "2"), then: events.StatusPending},
		{name: "an edit is repeatable", given: history{proposed, edit("cy", 1, "2")}, when: edit("cy", 1, "2")},
		{name: "no edit after dispatch", given: history{allowed, begin}, when: edit("cy", 1, "2"), refused: review.ErrDispatched},
		{name: "a bound review needs a fresh token", given: history{bound}, when: edit("cy", 1, "2"), refused: review.ErrTokenNeeded},
		{name: "one claimant wins", given: history{proposed, claim("ann")}, when: claim("bob"), refused: review.ErrAlreadyClaimed},
		{name: "the claimant can repeat", given: history{proposed, claim("ann")}, when: claim("ann")},
		{name: "a claim blocks no vote", given: history{proposed, claim("ann")}, when: bob, then: events.StatusClaimed},
		{name: "expiry holds at the vote", given: history{proposed, late}, when: ann, refused: review.ErrExpired},
		{name: "expiry holds at dispatch", given: history{proposed, ann, bob, late}, when: begin, refused: review.ErrExpired},
		{name: "no timer fires early", given: history{proposed, after(time.Minute)}, when: tick},
		{name: "the timer escalates", given: history{proposed, after(30 * time.Minute)}, when: tick, then: events.StatusEscalated},
		{name: "an escalated review can be decided", given: history{proposed, ann, after(30 * time.Minute), tick}, when: bob, then: events.StatusApproved},
		{name: "the timer expires", given: history{proposed, late}, when: tick, then: events.StatusExpired},
		{name: "no intent before approval", given: history{proposed, ann}, when: begin, refused: review.ErrNotApproved},
		{name: "cancel beats dispatch", given: history{allowed, cancel}, when: begin, refused: review.ErrNotApproved},
		{name: "dispatch beats cancel", given: history{allowed, begin}, when: cancel, refused: review.ErrDispatched},
		{name: "a block is stored once", given: history{allowed, deny}, when: deny},
		{name: "a blocked operation never runs", given: history{allowed, deny}, when: begin, refused: review.ErrNotApproved},
		{name: "a blocked operation reopens", given: history{proposed, ann, deny}, when: reopen(1, 2), then: events.StatusPending},
		{name: "a reopening is repeatable", given: history{proposed, cancel, reopen(1, 2), cancel}, when: reopen(1, 2)},
		{name: "an open review does not reopen", given: history{proposed}, when: reopen(1, 2), refused: review.ErrNotReopenable},
	})
}

func TestLedger(t *testing.T) {
	unknown, notSent, refused := finish(events.UnknownOutcome), finish(events.FailedBeforeSend), finish(events.FailedAfterSend)
	succeeded, second := finish(events.Succeeded), after(time.Second)
	present, absent := verdict(events.Present), verdict(events.Absent)
	moved := target(time.Minute)
	moved.Digest = "b"
	two := propose("1", 0, func(p *events.Proposed) { p.Terms.Resolvers = 2 })
	lateSuccess := finishAttempt(1, 1, events.Result{Outcome: events.Succeeded})
	const resuming, completed, failed = events.StatusResuming, events.StatusCompleted, events.StatusExecutionFailed
	unsure := precheck(events.Unknown)
	questioned := history{allowed, begin, refused, reopen(1, 0), quiet, unsure}
	run(t, []scenario{
		{name: "no authority, no intent", given: history{allowed}, when: func(s *story) (events.Event, error) {
			event, err := s.op.Begin(events.Intent{LeaseUntil: s.now.Add(lease)}, s.now)
			if err != nil {
				return nil, nil
			}
			return event, nil
		}},
		{name: "a live lease bars a second executor", given: history{allowed, begin}, when: begin, refused: ledger.ErrLeaseHeld},
		{name: "a lapsed lease permits no call", given: history{allowed, beginDeduped, quiet}, when: beginDeduped, refused: ledger.ErrNoResend, doubt: true},
		{name: "a live lease is not reconciled", given: history{allowed, begin}, when: present},
		{name: "present completes without a call", given: history{allowed, begin, quiet}, when: present, then: completed},
		{name: "a success is not repeated", given: history{allowed, begin, succeeded}, when: begin, refused: ledger.ErrSettled},
		{name: "a refusal fails", given: history{allowed, begin}, when: refused, then: failed},
		{name: "a retry backs off", given: history{allowed, begin, notSent}, when: begin, refused: ledger.ErrBackingOff},
		{name: "not sent is retried", given: history{allowed, begin, notSent, second}, when: begin, then: resuming},
		{name: "retries are bounded", given: history{allowed, begin, notSent, quiet, begin, notSent, quiet, begin}, when: notSent, then: failed},
		{name: "not processed is retried", given: history{allowed, begin, finishAttempt(1, 1, events.Result{Outcome: events.FailedAfterSend, NotProcessed: true}), second}, when: begin, then: resuming},
		{name: "absent within the lag proves nothing", given: history{allowed, beginDeduped, unknown, after(lease)}, when: absent, doubt: true},
		{name: "absent does not resend to a plain target", given: history{allowed, begin, unknown, quiet, absent}, when: begin, refused: ledger.ErrNoResend, doubt: true},
		{name: "absent resends inside the window", given: history{allowed, beginDeduped, unknown, quiet, absent}, when: beginDeduped, then: resuming, doubt: true},
		{name: "the window must outlast the lease", given: history{allowed, beginDeduped, unknown, after(55 * time.Second), absent}, when: beginDeduped, refused: ledger.ErrNoResend, doubt: true},
		{name: "a window added later does not count", given: history{allowed, begin, unknown, quiet, absent}, when: beginDeduped, refused: ledger.ErrNoResend, doubt: true},
		{name: "a moved target is not resent to", given: history{allowed, beginDeduped, unknown, quiet, absent}, when: beginAt(moved), refused: ledger.ErrNoResend, doubt: true},
		{name: "unknown never resends", given: history{allowed, beginDeduped, unknown, quiet, verdict(events.Unknown)}, when: beginDeduped, refused: ledger.ErrNoResend, doubt: true},
		{name: "an unchanged verdict adds nothing", given: history{allowed, begin, unknown, quiet, absent}, when: absent, doubt: true},
		{name: "a later failure proves nothing", given: history{allowed, beginDeduped, unknown, quiet, absent, beginDeduped}, when: refused, then: resuming, doubt: true},
		{name: "a block keeps the doubt", given: history{allowed, beginDeduped, unknown, quiet, absent}, when: deny, then: resuming, doubt: true},
		{name: "a success that verifies absent is a doubt", given: history{allowed, begin, succeeded, quiet}, when: absent, then: completed, doubt: true},
		{name: "a success that never verifies is flagged", given: history{allowed, begin, succeeded, after(time.Hour)}, when: verdict(events.Unknown), then: completed, doubt: true},
		{name: "a late result is recorded", given: history{allowed, begin, quiet, absent}, when: succeeded, then: completed},
		{name: "an outcome is repeatable", given: history{allowed, begin, succeeded}, when: succeeded},
		{name: "an outcome cannot be changed", given: history{allowed, begin, succeeded}, when: refused, refused: ledger.ErrOutcomeStored},
		{name: "did not waits for the lag", given: history{allowed, begin, unknown, after(lease)}, when: resolve("ops", false), refused: ledger.ErrTooEarly, doubt: true},
		{name: "did not fails", given: history{allowed, begin, unknown, quiet}, when: resolve("ops", false), then: failed},
		{name: "happened completes", given: history{allowed, begin, unknown}, when: resolve("ops", true), then: completed},
		{name: "the requester cannot resolve", given: history{allowed, begin, unknown}, when: resolve("agent", true), refused: ledger.ErrOwnAttempt, doubt: true},
		{name: "the executor cannot resolve", given: history{allowed, begin, unknown}, when: resolve("runner", true), refused: ledger.ErrOwnAttempt, doubt: true},
		{name: "only a doubt is resolved", given: history{allowed, begin, refused}, when: resolve("ops", true), refused: ledger.ErrNoDoubt},
		{name: "two resolvers must agree", given: history{two, begin, unknown, quiet, resolve("ops", true)}, when: resolve("sam", false), then: resuming, doubt: true},
		{name: "two resolvers agree", given: history{two, begin, unknown, resolve("ops", true)}, when: resolve("sam", true), then: completed},
		{name: "a late success contradicts did not", given: history{allowed, begin, quiet, resolve("ops", false)}, when: succeeded, then: completed, doubt: true},
		{name: "a contradiction can be ended", given: history{allowed, begin, quiet, resolve("ops", false), succeeded}, when: resolve("ops", true), then: completed},
		{name: "a late refusal contradicts present", given: history{allowed, begin, quiet, present}, when: refused, then: completed, doubt: true},
		{name: "a late success blocks the next version", given: history{allowed, begin, quiet, resolve("ops", false), reopen(1, 0)}, when: lateSuccess, then: events.StatusBlocked, doubt: true},
		{name: "a doubt does not reopen", given: history{allowed, begin, unknown}, when: reopen(1, 0), refused: review.ErrNotReopenable, doubt: true},
		{name: "an earlier version is checked first", given: history{allowed, begin, refused, reopen(1, 0)}, when: begin, refused: review.ErrUnchecked},
		{name: "an unknown check is a doubt", given: questioned[:5], when: unsure, then: events.StatusApproved, doubt: true},
		{name: "an unknown check clears nothing", given: questioned, when: begin, refused: review.ErrUnchecked, doubt: true},
		{name: "the same unknown adds nothing", given: questioned, when: unsure, doubt: true},
		{name: "a later absent ends that doubt", given: questioned, when: precheck(events.Absent), then: events.StatusApproved},
		{name: "so does a cancel", given: questioned, when: cancel, then: events.StatusCanceled},
		{name: "did not lets the next version run", given: append(questioned[:6:6], resolve("ops", false)), when: begin, then: resuming},
		{name: "saying so again adds nothing", given: append(questioned[:6:6], resolve("ops", false)), when: resolve("ops", false)},
		{name: "a former requester cannot resolve", given: history{proposed, cancel, takeOver, begin, unknown}, when: resolve("agent", true), refused: ledger.ErrOwnAttempt, doubt: true},
		{name: "nor vote", given: history{proposed, cancel, takeOver}, when: vote("agent", 2, true), refused: review.ErrSelfApproval},
		{name: "happened blocks it", given: questioned, when: resolve("ops", true), then: events.StatusBlocked},
		{name: "a present check blocks", given: questioned[:4], when: precheck(events.Present), then: events.StatusBlocked, doubt: true},
		{name: "a present check is never forgotten", given: append(questioned[:4:4], precheck(events.Present)), when: reopen(2, 0), refused: review.ErrNotReopenable, doubt: true},
		{name: "an absent check clears", given: history{allowed, begin, refused, reopen(1, 0), quiet, precheck(events.Absent)}, when: begin, then: resuming},
	})
}

func TestRetention(t *testing.T) {
	const gone = events.StatusTombstoned
	deleted, lapsed := remove(false), after(24*time.Hour)
	unpinned := propose("1", 2, func(p *events.Proposed) { p.RetainUntil = time.Time{} })
	short := propose("1", 2, func(p *events.Proposed) { p.RetainUntil = start.Add(time.Second) })
	run(t, []scenario{
		{name: "a hold bars deletion", given: history{proposed, hold(true)}, when: deleted, refused: review.ErrHeld},
		{name: "an attempt bars deletion", given: history{allowed, begin}, when: deleted, refused: review.ErrUnsettled},
		{name: "a hold bars no outcome", given: history{allowed, begin, hold(true)}, when: finish(events.Succeeded), then: events.StatusCompleted},
		{name: "a tombstone bars no outcome", given: history{allowed, begin, quiet, resolve("ops", false), deleted}, when: finish(events.Succeeded), then: gone, doubt: true},
		{name: "a deleted operation never runs", given: history{allowed, deleted}, when: begin, refused: review.ErrNotFound},
		{name: "purge needs a tombstone", given: history{proposed, lapsed}, when: purge, refused: review.ErrNotTombstoned},
		{name: "purge needs the deadline", given: history{proposed, deleted}, when: purge, refused: review.ErrRetained},
		{name: "retention outlasts expiry", given: history{short, deleted, after(time.Minute)}, when: purge, refused: review.ErrRetained},
		{name: "no pin, no purge", given: history{unpinned, deleted, lapsed}, when: purge, refused: review.ErrNoRetention},
		{name: "a hold bars purge", given: history{proposed, deleted, hold(true), lapsed}, when: purge, refused: review.ErrHeld},
		{name: "purge", given: history{proposed, deleted, lapsed}, when: purge, then: gone},
		{name: "erasure does not wait", given: history{proposed, deleted, remove(true)}, when: purge, then: gone},
		{name: "a purged id is not used again", given: history{proposed, remove(true), purge}, when: proposed, refused: review.ErrConflict},
	})
}

func TestPresence(t *testing.T) {
	for name, c := range map[string]struct {
		given history
		want  events.Answer
	}{
		"never dispatched":  {history{proposed}, events.Absent},
		"in flight":         {history{allowed, begin}, events.Unknown},
		"refused":           {history{allowed, begin, finish(events.FailedAfterSend)}, events.Absent},
		"succeeded":         {history{allowed, begin, finish(events.Succeeded)}, events.Present},
		"success in doubt":  {history{allowed, begin, finish(events.Succeeded), quiet, verdict(events.Absent)}, events.Unknown},
		"purged, never ran": {history{proposed, remove(true), purge}, events.Absent},
		"purged, had run":   {history{allowed, begin, finish(events.FailedAfterSend), remove(true), purge}, events.Unknown},
	} {
		if got := tell(t, c.given...).op.Presence(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestReplayRejectsWhatNoDecisionWouldGive(t *testing.T) {
	whole := tell(t, proposed, vote("ann", 1, true), vote("bob", 1, true), begin).records
	for name, spoil := range map[string]func(r []events.Record){
		"a broken link":   func(r []events.Record) { r[2].Prev.Hash = "x" },
		"a missing event": func(r []events.Record) { r[1] = r[2] },
		"a self-approval": func(r []events.Record) { r[1].Event = events.Approved{Act: events.Act{Version: 1, By: "agent"}} },
		"a double vote":   func(r []events.Record) { r[2].Event = r[1].Event },
		"an early intent": func(r []events.Record) { r[2].Event = r[3].Event },
		"a control event": func(r []events.Record) { r[1].Event = events.PauseSet{} },
		"a bogus purge":   func(r []events.Record) { r[3].Event = events.Purged{} },
		"a wrong effect ID": func(r []events.Record) {
			p, _ := r[0].Event.(events.Proposed)
			p.EffectID = events.Sum(nil)
			r[0].Event = p
		},
	} {
		records := append([]events.Record(nil), whole...)
		spoil(records)
		var op review.Operation
		var err error
		for i := 0; i < len(records) && err == nil; i++ {
			op, err = op.Apply(records[i])
		}
		if !errors.Is(err, events.ErrCorrupt) {
			t.Errorf("%s replays: %v", name, err)
		}
	}
}
