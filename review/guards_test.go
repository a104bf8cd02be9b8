package review_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
	"countersign.example/countersign/review"
)

func renew(d time.Duration) move {
	return func(s *story) (events.Event, error) {
		return s.op.Renew(s.op.Current().Effect.Last().Intent, s.now.Add(d), s.now)
	}
}

func escalate(by string, version int) move {
	return func(s *story) (events.Event, error) {
		return s.op.Escalate(events.Act{Version: version, By: by}, s.now)
	}
}

func view(d time.Duration) move {
	return func(s *story) (events.Event, error) {
		return s.op.View(events.Viewed{By: "ann", ExpiresAt: s.now.Add(d)}, s.now)
	}
}

func TestRepeatsAndStaleActs(t *testing.T) {
	edited := edit("cy", 1, "2")
	stale := func(act func(review.Operation, events.Act, time.Time) (events.Event, error), by string) move {
		return func(s *story) (events.Event, error) { return act(s.op, events.Act{Version: 1, By: by}, s.now) }
	}
	outlasts := propose("1", 2, func(p *events.Proposed) { p.Terms.EscalateAt = p.Terms.ExpiresAt.Add(time.Hour) })
	otherKind := propose("1", 2, func(p *events.Proposed) { p.Kind = "mail" })
	many := history{proposed}
	for saw := 1; saw < review.MaxVersions; saw++ {
		many = append(many, edit("cy", saw, strconv.Itoa(saw+1)))
	}
	run(t, []scenario{
		{name: "another kind conflicts", given: history{proposed}, when: otherKind, refused: review.ErrConflict},
		{name: "a deleted id is not proposed again", given: history{proposed, remove(false)}, when: proposed, refused: review.ErrConflict},
		{name: "a voided vote is not acknowledged", given: history{proposed, vote("ann", 1, true), edited}, when: vote("ann", 1, true), refused: review.ErrStaleVersion},
		{name: "a claim names its version", given: history{proposed, edited, claim("ann")}, when: stale(review.Operation.Claim, "ann"), refused: review.ErrStaleVersion},
		{name: "a rejected review has ended", given: history{proposed, vote("ann", 1, false)}, when: vote("bob", 1, true), refused: review.ErrEnded},
		{name: "a canceled review has ended", given: history{proposed, cancel}, when: vote("bob", 1, true), refused: review.ErrEnded},
		{name: "a cancel is repeatable", given: history{proposed, cancel}, when: cancel},
		{name: "a blocked review can be canceled", given: history{proposed, deny}, when: cancel, then: events.StatusCanceled},
		{name: "but not by an old version", given: history{proposed, edited, deny}, when: stale(review.Operation.Cancel, "agent"), refused: review.ErrStaleVersion},
		{name: "a person escalates at any time", given: history{proposed}, when: escalate("ann", 1), then: events.StatusEscalated},
		{name: "an escalation is repeatable", given: history{proposed, escalate("ann", 1)}, when: escalate("ann", 1)},
		{name: "an escalation names its version", given: history{proposed, escalate("ann", 1), edited}, when: escalate("ann", 1), refused: review.ErrStaleVersion},
		{name: "a timer does not escalate early", given: history{proposed}, when: escalate("", 1), refused: review.ErrNotDue},
		{name: "expiry does not wait for a later escalation", given: history{outlasts, after(time.Hour)}, when: tick, then: events.StatusExpired},
		{name: "another's edit is no repeat", given: history{proposed, edited}, when: edit("ann", 1, "2"), refused: review.ErrStaleVersion},
		{name: "no edit between attempts", given: history{allowed, begin, finish(events.FailedBeforeSend)}, when: edited, refused: review.ErrDispatched},
		{name: "a reopening names its version", given: history{proposed, edited, cancel}, when: reopen(1, 2), refused: review.ErrStaleVersion},
		{name: "versions are bounded", given: many, when: edit("cy", review.MaxVersions, "last"), refused: review.ErrTooManyEvents},
		{name: "an erasure is repeatable", given: history{proposed, remove(true)}, when: remove(true)},
		{name: "a purge is repeatable", given: history{proposed, remove(true), purge}, when: purge},
		{name: "no view without retention", given: history{propose("1", 2, func(p *events.Proposed) { p.RetainUntil = time.Time{} })}, when: view(time.Minute), refused: review.ErrNoRetention},
		{name: "no view past retention", given: history{proposed, after(24 * time.Hour)}, when: view(time.Minute), refused: review.ErrNotFound},
		{name: "no view of what is deleted", given: history{proposed, remove(false)}, when: view(time.Minute), refused: review.ErrNotFound},
		{name: "only a quarantine is closed", given: history{proposed}, refused: review.ErrNotQuarantined,
			when: func(s *story) (events.Event, error) { return s.op.Close(events.Closed{By: "ops"}, s.now) }},
		{name: "a receipt for another action completes nothing", given: history{proposed}, refused: review.ErrConflict,
			when: func(s *story) (events.Event, error) {
				return s.op.Import(events.Imported{Kind: "refund", ActionDigest: events.Sum(nil)}, s.now)
			}},
	})
}

func TestLeasesAndLateWords(t *testing.T) {
	unknown, absent := finish(events.UnknownOutcome), verdict(events.Absent)
	two := propose("1", 0, func(p *events.Proposed) { p.Terms.Resolvers = 2 })
	thrice := history{propose("1", 0), beginAt(target(time.Hour))}
	for range 2 {
		thrice = append(thrice, quiet, absent, beginAt(target(time.Hour)))
	}
	const resuming, completed = events.StatusResuming, events.StatusCompleted
	run(t, []scenario{
		{name: "a renewal outlives the first lease", given: history{allowed, begin, renew(time.Minute), quiet}, when: begin, refused: ledger.ErrLeaseHeld},
		{name: "a renewal never shortens", given: history{allowed, begin, renew(time.Second), after(2 * time.Second)}, when: begin, refused: ledger.ErrLeaseHeld},
		{name: "a lapsed lease is not renewed", given: history{allowed, begin, after(lease)}, when: renew(lease), refused: ledger.ErrLeaseLapsed, doubt: true},
		{name: "an ended attempt is not renewed", given: history{allowed, begin, finish(events.Succeeded)}, when: renew(lease), refused: ledger.ErrLeaseLapsed},
		{name: "resends are bounded", given: append(thrice, quiet, absent), when: beginAt(target(time.Hour)), refused: ledger.ErrNoResend, doubt: true},
		{name: "an operator's word stops resends", given: history{two, beginDeduped, unknown, quiet, absent, resolve("ops", true)}, when: beginDeduped, refused: ledger.ErrNoResend, doubt: true},
		{name: "an operator can change their word", given: history{two, begin, unknown, quiet, resolve("ops", true)}, when: resolve("ops", false), then: resuming, doubt: true},
		{name: "one operator is not two", given: history{two, begin, unknown, resolve("ops", true)}, when: resolve("ops", true), doubt: true},
		{name: "a late refusal contradicts happened", given: history{allowed, begin, quiet, resolve("ops", true)}, when: finish(events.FailedAfterSend), then: completed, doubt: true},
		{name: "an unconfirmed success can be attested", given: history{allowed, begin, finish(events.Succeeded), verdict(events.Unknown)}, when: resolve("ops", true), then: completed},
		{name: "a fresh success cannot", given: history{allowed, begin, finish(events.Succeeded)}, when: resolve("ops", true), refused: ledger.ErrNoDoubt},
		{name: "a settled effect takes no verdict", given: history{allowed, begin, finish(events.FailedAfterSend), quiet}, when: verdict(events.Unknown)},
		{name: "a verdict on an earlier attempt is dropped", given: history{allowed, beginDeduped, unknown, quiet, absent, beginDeduped, unknown, quiet}, doubt: true,
			when: func(s *story) (events.Event, error) {
				asked := *s.op.Current()
				asked.Effect.Attempts = asked.Effect.Attempts[:1]
				return s.op.Reconcile(&asked, events.Verdict{Answer: events.Absent}, s.now, s.now)
			}},
	})
}

// spoilt gives the event of a legal move, changed as only a faulty or hostile signer would.
func spoilt[E events.Event](m move, change func(*E)) move {
	return func(s *story) (events.Event, error) {
		event, err := m(s)
		typed, ok := event.(E)
		if !ok {
			return nil, errors.Join(err, errors.New("the move gives another event"))
		}
		change(&typed)
		return typed, nil
	}
}

func TestReplayRejectsAnEventThatDoesNotFit(t *testing.T) {
	other, succeeded := events.Sum(nil), finish(events.Succeeded)
	approved, running, lapsed := history{allowed}, history{allowed, begin}, history{allowed, begin, quiet}
	reopened := history{allowed, begin, finish(events.FailedAfterSend), reopen(1, 0), quiet}
	for name, c := range map[string]struct {
		given history
		event move
	}{
		"a proposal's version":       {nil, spoilt(allowed, func(e *events.Proposed) { e.Version = 2 })},
		"a proposal's effect ID":     {nil, spoilt(allowed, func(e *events.Proposed) { e.EffectID = other })},
		"a proposal's digest":        {nil, spoilt(allowed, func(e *events.Proposed) { e.ActionDigest = "" })},
		"a negative quorum":          {nil, spoilt(allowed, func(e *events.Proposed) { e.Terms.Quorum = -1 })},
		"too large a quorum":         {nil, spoilt(allowed, func(e *events.Proposed) { e.Terms.Quorum = review.MaxQuorum + 1 })},
		"an edit's policy":           {approved, spoilt(edit("cy", 1, "2"), func(e *events.Edited) { e.Terms.Policy.Version += "1" })},
		"a denial's version":         {approved, spoilt(deny, func(e *events.Denied) { e.Version = 2 })},
		"a denial after dispatch":    {running, func(*story) (events.Event, error) { return events.Denied{Version: 1}, nil }},
		"an intent's action":         {approved, spoilt(begin, func(e *events.Intent) { e.ActionDigest = other })},
		"an intent's effect ID":      {approved, spoilt(begin, func(e *events.Intent) { e.EffectID = other })},
		"an intent's version":        {approved, spoilt(begin, func(e *events.Intent) { e.Version = 2 })},
		"an intent's number":         {approved, spoilt(begin, func(e *events.Intent) { e.Attempt = 2 })},
		"an intent with no lease":    {approved, spoilt(begin, func(e *events.Intent) { e.LeaseUntil = start })},
		"a renewal's attempt":        {running, spoilt(renew(time.Minute), func(e *events.Renewed) { e.Attempt = 2 })},
		"a shorter lease":            {running, spoilt(renew(time.Minute), func(e *events.Renewed) { e.LeaseUntil = start })},
		"an outcome's action":        {running, spoilt(succeeded, func(e *events.Outcome) { e.ActionDigest = other })},
		"an outcome's effect ID":     {running, spoilt(succeeded, func(e *events.Outcome) { e.EffectID = other })},
		"an outcome's version":       {running, spoilt(succeeded, func(e *events.Outcome) { e.Version = 2 })},
		"an outcome of no attempt":   {running, spoilt(succeeded, func(e *events.Outcome) { e.Attempt = 0 })},
		"an outcome of no kind":      {running, spoilt(succeeded, func(e *events.Outcome) { e.Result.Outcome = "fine" })},
		"a verdict's attempt":        {lapsed, spoilt(verdict(events.Present), func(e *events.Reconciled) { e.Attempt = 2 })},
		"a verdict on a refusal":     {reopened, func(*story) (events.Event, error) { return events.Reconciled{Version: 1, Attempt: 1}, nil }},
		"a check for an old version": {reopened, spoilt(precheck(events.Absent), func(e *events.Prechecked) { e.Version = 1 })},
		"a check of nothing sent":    {reopened, spoilt(precheck(events.Absent), func(e *events.Prechecked) { e.About = 2 })},
		"a hold with no proposal":    {nil, func(*story) (events.Event, error) { return events.Held{}, nil }},
	} {
		s := tell(t, c.given...)
		event, err := c.event(s)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		r := events.Record{Address: address, Revision: s.op.Revision + 1, Prev: s.op.Head, Time: s.now, Event: event}
		if _, err := s.op.Apply(r); !errors.Is(err, events.ErrCorrupt) {
			t.Errorf("%s replays: %v", name, err)
		}
	}
	s := tell(t, proposed, claim("ann"))
	skipped := s.records[1]
	skipped.Revision++
	if _, err := tell(t, proposed).op.Apply(skipped); !errors.Is(err, events.ErrCorrupt) {
		t.Errorf("a skipped revision replays: %v", err)
	}
}

func TestAPurgeMarkerRemembersWhatMayHaveRun(t *testing.T) {
	imported := func(s *story) (events.Event, error) {
		return s.op.Import(events.Imported{Kind: "refund", ActionDigest: s.op.Current().ActionDigest}, s.now)
	}
	closed := &story{now: start, op: review.Quarantined(address, events.Link{Seq: 1})}
	if _, err := closed.play(func(s *story) (events.Event, error) { return s.op.Close(events.Closed{By: "ops"}, s.now) }); err != nil {
		t.Fatal(err)
	}
	for name, s := range map[string]*story{"imported": tell(t, proposed, imported, remove(true)), "closed": closed} {
		if stored, err := s.play(purge); !stored || s.op.Presence() != events.Unknown {
			t.Errorf("%s: purged is %v (%v), and it reads as %s", name, stored, err, s.op.Presence())
		}
	}
}

func TestOnlyTheAttemptsOwnMarkerBearsItOut(t *testing.T) {
	attempt := tell(t, allowed, begin).op.Current().Effect.Last()
	own := events.RunMarked{By: attempt.Executor, RunMarker: events.RunMarker{Number: 1, EffectID: attempt.EffectID, Attempt: 1}}
	markers := slices.Repeat([]events.RunMarked{own}, 4)
	markers[1].By, markers[2].EffectID, markers[3].Attempt = "another", events.Sum(nil), 2
	for i, marker := range markers {
		got := ledger.Corroborate(events.Verdict{Answer: events.Present}, attempt, []events.Event{marker, events.RunSealed{}})
		if (got.Answer == events.Present) != (i == 0) {
			t.Errorf("%+v gives %+v", marker, got)
		}
	}
	if got := ledger.Corroborate(events.Verdict{Answer: events.Absent}, attempt, nil); got.Answer != events.Absent {
		t.Errorf("absent needs no journal, and became %+v", got)
	}
	if _, err := ledger.Mark(nil, "runner", "", events.RunMarker{Number: 1 << 30}); !errors.Is(err, ledger.ErrMarkerAhead) {
		t.Errorf("a marker far ahead: %v", err)
	}
}
