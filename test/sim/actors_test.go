package sim_test

import (
	"context"
	"fmt"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

var (
	scope     = events.Scope{Tenant: "acme", Project: "billing"}
	reviewers = []string{"ann", "bob", "cat", "dan"}
)

// due finds work as the pools do, by the standing that the last event filed.
func (p *process) due(at func(events.Standing) int64) *subject {
	for _, i := range p.rand.Perm(len(p.subjects)) {
		s := p.subjects[i]
		if op := s.head(); op.Exists() {
			if when := at(op.Standing()); when != 0 && when <= p.now().UnixMilli() {
				return s
			}
		}
	}
	return nil
}

func rule(control *policy.Control, op review.Operation) policy.Ruling {
	return must(policy.Gate{}.Check(context.Background(), control, describe.Case(op)))
}

func work(p *process) {
	s, cached := p.due(func(s events.Standing) int64 { return s.DispatchAt }), p.control
	if s == nil {
		return
	}
	op, event := p.update(s, func(op review.Operation, now time.Time) (events.Event, error) {
		if op.NextAttemptAt().IsZero() {
			return nil, nil
		}
		switch ruling := rule(cached, op); {
		case ruling.Denied != nil:
			return op.Deny(*ruling.Denied, now)
		case ruling.Paused:
			return nil, nil
		default:
			return op.Dispatch(events.Intent{Target: s.terms, Authority: ruling.Authority, Executor: p.name, LeaseUntil: now.Add(lease)}, now)
		}
	})
	intent, began := event.(events.Intent)
	if !began {
		return
	}
	ruling := rule(p.control, op)
	p.hop()
	result := events.Result{Outcome: events.FailedBeforeSend}
	switch {
	case ruling.Denied != nil:
		result.Class = events.ClassAuthorityGone
	case ruling.Paused:
		result.Class = events.ClassPaused
	case !p.now().Add(timeout).Before(intent.LeaseUntil):
		result.Class = events.ClassLeaseLapsed
	default:
		result = p.call(s, op.Current())
	}
	for reported := false; !reported; {
		op, _ = p.update(s, func(op review.Operation, now time.Time) (events.Event, error) {
			return op.Finish(intent, result, events.Verdict{}, now)
		})
		v, _ := op.Version(intent.Version)
		reported = len(v.Effect.Attempts) >= intent.Attempt && v.Effect.Attempts[intent.Attempt-1].Reported()
	}
}

func reconcile(p *process) {
	if s := p.due(func(s events.Standing) int64 { return s.TimerAt }); s != nil {
		p.update(s, func(op review.Operation, now time.Time) (events.Event, error) {
			return op.Tick(events.Recovery{}, now)
		})
	}
	s := p.due(func(s events.Standing) int64 { return s.VerifyAt })
	if s == nil {
		return
	}
	asked, askedAt := s.head(), p.now()
	if v, at := asked.Unverified(); !at.IsZero() && !askedAt.Before(at) {
		verdict := p.ask(s, v)
		p.update(s, func(op review.Operation, now time.Time) (events.Event, error) {
			return op.Reconcile(v, verdict, askedAt, now)
		})
		return
	}
	var verdicts []events.Verdict
	for _, v := range asked.Unchecked() {
		verdicts = append(verdicts, p.ask(s, v))
	}
	p.update(s, func(op review.Operation, now time.Time) (events.Event, error) {
		if op.Head != asked.Head {
			return nil, nil
		}
		return op.Precheck(verdicts, askedAt, now)
	})
}

// operate is an honest operator, who looks at the target once the ledger says that it is quiet.
func operate(p *process) {
	s := p.due(func(s events.Standing) int64 { return s.DoubtAt })
	if s == nil {
		return
	}
	looked, _ := s.head().Doubtful()
	happened := s.acted(looked.EffectID, p.elapsed-realLag)
	if p.now().Before(looked.Effect.QuietAt()) || (!happened && !p.attests) {
		return
	}
	p.update(s, func(op review.Operation, now time.Time) (events.Event, error) {
		if v, _ := op.Version(looked.Version); len(v.Effect.Attempts) != len(looked.Effect.Attempts) {
			return nil, nil
		}
		return op.Resolve(events.Resolved{Act: events.Act{Version: looked.Version, By: "ops"}, Happened: happened}, now)
	})
}

func (p *process) draft(by string) events.Draft {
	action := fmt.Appendf(nil, `{"amount":%d}`, 1+p.rand.IntN(200))
	judgement := must(p.control.Project(scope.Project).Policy.Judge("refund", action, "agent", "", false, p.now()))
	return events.Draft{By: by, Action: action, ActionDigest: must(events.DigestJSON(action)), Terms: judgement.Terms}
}

// command is any person's next act. Most are refused, and must then do no harm.
func command(p *process) {
	if p.elapsed > faultsEnd {
		p.sleep(runEnds)
	}
	s, choice := pick(p.rand, p.subjects...), p.rand.IntN(24)
	act := events.Act{Version: len(s.head().Versions), By: pick(p.rand, reviewers...)}
	p.update(s, func(op review.Operation, now time.Time) (events.Event, error) {
		switch {
		case !op.Exists():
			return op.Propose(s.address, events.Proposed{ID: s.id, Kind: "refund", Draft: p.draft("agent")}, now)
		case choice == 0:
			return op.Cancel(act, now)
		case choice == 1:
			return op.Claim(act, now)
		case choice == 2:
			return op.Escalate(act, now)
		case choice == 3:
			return op.Edit(act.Version, p.draft("editor"), now)
		case choice < 10:
			return op.Reopen(act.Version, events.Reopened{Draft: p.draft("agent")}, now)
		}
		return op.Vote(act, choice != 10, now)
	})
}

func administer(p *process) {
	pause := events.PauseSet{Project: scope.Project, Paused: p.fault("pause", 5)}
	p.govern(pause)
	if name := pick(p.rand, reviewers[2:]...); p.revokedAt[name] == 0 && p.fault("revocation", 8) {
		p.govern(events.PrincipalRevoked{Project: scope.Project, Name: name})
		p.revokedAt[name] = p.seq
	}
	if p.elapsed > faultsEnd {
		p.sleep(runEnds)
	}
}
