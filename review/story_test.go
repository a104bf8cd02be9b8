package review_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/review"
)

var (
	start   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	address = events.Address{Scope: events.Scope{Tenant: "acme", Project: "billing"}, Handle: "0a"}
)

const (
	lease = 10 * time.Second
	lag   = 2 * time.Second
)

// story builds state only by replaying the events that decisions give.
type story struct {
	op      review.Operation
	now     time.Time
	records []events.Record
}

// move is one command, or the passing of time.
type move func(s *story) (events.Event, error)

func (s *story) play(m move) (stored bool, refusal error) {
	// Caches share states, so neither a decision nor a replay may change the one that it starts from.
	before, was := s.op, fmt.Sprint(s.op)
	defer func() {
		if fmt.Sprint(before) != was {
			panic("an earlier state has changed")
		}
	}()
	event, err := m(s)
	if event == nil {
		return false, err
	}
	r := events.Record{Address: address, Revision: s.op.Revision + 1, Prev: s.op.Head, Time: s.now, Event: event}
	r.Link = events.Link{Seq: s.op.Head.Seq + 1, Hash: events.Sum([]byte(strconv.Itoa(r.Revision)))}
	if s.op, err = s.op.Apply(r); err != nil {
		panic("a decision gave an event that does not replay: " + err.Error())
	}
	s.records = append(s.records, r)
	return true, nil
}

func tell(t *testing.T, moves ...move) *story {
	t.Helper()
	s := &story{now: start}
	for i, m := range moves {
		if _, err := s.play(m); err != nil {
			t.Fatalf("given move %d is refused: %v", i+1, err)
		}
	}
	return s
}

func (s *story) draft(by, action string, quorum int) events.Draft {
	return events.Draft{By: by, Action: []byte(action), ActionDigest: events.Sum([]byte(action)), Terms: events.Terms{
		Quorum: quorum, Resolvers: 1, RunBy: events.RunByWorker, ExpiresAt: s.now.Add(time.Hour), EscalateAt: s.now.Add(30 * time.Minute),
	}}
}

func propose(action string, quorum int, with ...func(*events.Proposed)) move {
	return func(s *story) (events.Event, error) {
		p := events.Proposed{ID: "refund/1", Kind: "refund", Draft: s.draft("agent", action, quorum), RetainUntil: s.now.Add(24 * time.Hour)}
		for _, change := range with {
			change(&p)
		}
		return s.op.Propose(address, p, s.now)
	}
}

func after(d time.Duration) move {
	return func(s *story) (events.Event, error) {
		s.now = s.now.Add(d)
		return nil, nil
	}
}

func vote(by string, version int, approves bool) move {
	return func(s *story) (events.Event, error) {
		return s.op.Vote(events.Act{Version: version, By: by}, approves, s.now)
	}
}

func claim(by string) move {
	return func(s *story) (events.Event, error) {
		return s.op.Claim(events.Act{Version: len(s.op.Versions), By: by}, s.now)
	}
}

func edit(by string, saw int, action string) move {
	return func(s *story) (events.Event, error) { return s.op.Edit(saw, s.draft(by, action, 2), s.now) }
}

func reopen(replaces, quorum int) move {
	return func(s *story) (events.Event, error) {
		return s.op.Reopen(replaces, events.Reopened{Draft: s.draft("agent", "1", quorum)}, s.now)
	}
}

func takeOver(s *story) (events.Event, error) {
	return s.op.Reopen(1, events.Reopened{Draft: s.draft("ops", "1", 0), Requester: "heir"}, s.now)
}

func cancel(s *story) (events.Event, error) {
	return s.op.Cancel(events.Act{Version: len(s.op.Versions), By: "agent"}, s.now)
}

func tick(s *story) (events.Event, error) { return s.op.Tick(events.Recovery{}, s.now) }

func deny(s *story) (events.Event, error) {
	return s.op.Deny(events.Denied{Cause: events.CausePolicyReplaced}, s.now)
}

func beginAt(target events.TargetTerms) move {
	return func(s *story) (events.Event, error) {
		return s.op.Begin(events.Intent{Target: target, Executor: "runner", LeaseUntil: s.now.Add(lease), Authority: events.Authority{Policy: "p"}}, s.now)
	}
}

func target(dedupe time.Duration) events.TargetTerms {
	return events.TargetTerms{Digest: "a", MaxAttempts: 3, Backoff: events.Duration(time.Second), Lag: events.Duration(lag), DedupeWindow: events.Duration(dedupe)}
}

var (
	proposed     = propose("1", 2)
	allowed      = propose("1", 0)
	begin        = beginAt(target(0))
	beginDeduped = beginAt(target(time.Minute))
	quiet        = after(lease + lag)
)

func finishAttempt(version, attempt int, result events.Result) move {
	return func(s *story) (events.Event, error) {
		return s.op.Finish(s.op.Versions[version-1].Effect.Attempts[attempt-1].Intent, result, events.Verdict{}, s.now)
	}
}

func finish(outcome events.OutcomeKind) move {
	return func(s *story) (events.Event, error) {
		return finishAttempt(len(s.op.Versions), len(s.op.Current().Effect.Attempts), events.Result{Outcome: outcome})(s)
	}
}

func verdict(answer events.Answer) move {
	return func(s *story) (events.Event, error) {
		return s.op.Reconcile(s.op.Current(), events.Verdict{Answer: answer}, s.now, s.now)
	}
}

func precheck(answer events.Answer) move {
	return func(s *story) (events.Event, error) {
		verdicts := make([]events.Verdict, len(s.op.Unchecked()))
		for i := range verdicts {
			verdicts[i].Answer = answer
		}
		return s.op.Precheck(verdicts, s.now, s.now)
	}
}

func resolve(by string, happened bool) move {
	return func(s *story) (events.Event, error) {
		return s.op.Resolve(events.Resolved{Act: events.Act{By: by}, Happened: happened}, s.now)
	}
}

func hold(held bool) move {
	return func(s *story) (events.Event, error) { return s.op.SetHold(held, "ops", "", s.now) }
}

func remove(erasure bool) move {
	return func(s *story) (events.Event, error) {
		return s.op.Delete(events.Tombstoned{By: "ops", Erasure: erasure}, s.now)
	}
}

func purge(s *story) (events.Event, error) { return s.op.Mark("ops", nil, events.Recovery{}, s.now) }
