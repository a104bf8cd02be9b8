package reconciler_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/reconciler"
	"countersign.example/countersign/internal/store"
	. "countersign.example/countersign/internal/store/storetest" //nolint:revive,staticcheck // The fixture is this test's vocabulary.
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/worker"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

func reconcile(p *Process, set *targets.Set) (stop func()) {
	return p.Run(reconciler.New(reconciler.Options{Store: p.Store, Targets: set}).Run)
}

func work(p *Process, set *targets.Set) {
	p.Run(worker.New(worker.Options{Store: p.Store, Targets: set}).Run)
}

// crash leaves what a worker leaves that is killed after its intent.
func crash(p *Process, set *targets.Set, kind, id string) review.Operation {
	p.Propose(kind, id)
	return p.Do(id, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Begin(events.Intent{
			Target: set.Get(Scope, kind).Terms, Executor: "killed", LeaseUntil: now.Add(50 * time.Millisecond),
			Authority: events.Authority{Policy: op.Current().Terms.Policy.Digest},
		}, now)
	})
}

func noLag() targets.Config { return targets.Config{Lag: new(events.Duration)} }

func TestAfterACrashTheTargetIsAskedAndNotCalled(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p, target := Start(t, conn, replicas), &Target{}
		set := p.Targets(noLag(), target.Env(), Allowed)
		target.Happen(crash(p, set, Allowed, "landed").Current().EffectID)
		lost := crash(p, set, Allowed, "lost")
		restarted := p.Another()
		reconcile(restarted, set)
		work(restarted, set)

		if !p.Await("landed", events.StatusCompleted).Current().Effect.Verified {
			t.Error("present did not verify")
		}
		brokertest.Eventually(t, "the target is asked again", func() bool { return target.Queries("lost") >= 3 })
		doubts := Must(p.List(t.Context(), store.ListQuery{Project: Scope.Project, Doubts: true}))(t).Rows
		if types := p.Types("lost"); !slices.Equal(types, []events.Type{"proposed", "intent", "reconciled"}) ||
			len(doubts) != 1 || doubts[0].Address != lost.Address || p.Metric("countersign_unknown_outcomes") != 1 {
			t.Errorf("history %v, doubts %v", types, doubts)
		}
		target.Happen(lost.Current().EffectID)
		p.Await("lost", events.StatusCompleted)
		if calls := target.Calls("landed") + target.Calls("lost"); calls != 0 {
			t.Errorf("%d calls", calls)
		}
	})
}

func TestAbsentIsResentOnlyInsideADedupeWindow(t *testing.T) {
	t.Parallel()
	p, target, config := Start(t, brokertest.Start(t), 1), &Target{}, noLag()
	config.DedupeWindow = events.Duration(time.Hour)
	set := p.Targets(config, target.Env(), Allowed)
	crash(p, set, Allowed, "outside")
	p.Skew.Add(int64(time.Hour))
	crash(p, set, Allowed, "inside")
	reconcile(p, set)
	work(p, set)
	p.Await("inside", events.StatusCompleted)
	brokertest.Eventually(t, "the other is asked about again", func() bool { return target.Queries("outside") >= 2 })
	if inside, outside := target.Calls("inside"), target.Calls("outside"); inside != 1 || outside != 0 {
		t.Errorf("%d calls inside the window and %d outside", inside, outside)
	}
}

func TestAReopenedOperationIsCheckedBeforeItRuns(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	target := &Target{OnCall: func(e connectors.Effect) events.OutcomeKind {
		if e.EffectID == events.EffectID(Scope.String(), e.ID, 1) {
			return events.FailedAfterSend
		}
		return events.Succeeded
	}}
	set := p.Targets(noLag(), target.Env(), Allowed)
	reconcile(p, set)
	work(p, set)
	for id, want := range map[string]struct {
		status events.Status
		calls  int
	}{"refused": {events.StatusCompleted, 2}, "landed": {events.StatusBlocked, 1}} {
		p.Propose(Allowed, id)
		if failed := p.Await(id, events.StatusExecutionFailed); id == "landed" {
			target.Happen(failed.Current().EffectID)
		}
		p.Do(id, func(op review.Operation, now time.Time) (events.Event, error) {
			draft, err := p.Draft(Allowed, now)
			return events.Reopened{Draft: op.NextDraft(Scope, id, draft)}, err
		})
		if p.Await(id, want.status); target.Calls(id) != want.calls {
			t.Errorf("%s: %d calls", id, target.Calls(id))
		}
	}
}

func TestTimersFireInAProcessThatStartsLater(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	p.Propose(Reviewed, "a")
	for _, step := range []struct {
		after  time.Duration
		status events.Status
	}{{time.Hour, events.StatusEscalated}, {2 * time.Hour, events.StatusExpired}} {
		later := p.Another()
		later.Skew.Store(int64(step.after - 300*time.Millisecond))
		stop := reconcile(later, nil)
		p.Await("a", step.status)
		stop()
	}
	if types := p.Types("a"); !slices.Equal(types, []events.Type{"proposed", "escalated", "expired"}) {
		t.Errorf("history %v", types)
	}
}

func TestAControlChangeBlocksJustWhatItTouches(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	reconcile(p.Another(), nil)
	for i := range 40 {
		p.Propose(Reviewed, fmt.Sprint(i))
	}
	p.Propose(Allowed, "other kind")
	p.Do("0", Vote("ann", true))
	p.Do("1", Vote("bob", true))
	blocked := func(id string, cause events.Cause) {
		t.Helper()
		if got := p.Await(id, events.StatusBlocked).Current().Denial.Cause; got != cause {
			t.Errorf("%s was blocked for %s, want %s", id, got, cause)
		}
	}
	document := Policy()
	delete(document.Actions, Allowed)
	p.Apply(document, events.Principal{Name: "ann", Roles: []string{policy.RoleAuditor}})
	blocked("other kind", events.CauseActionWithdrawn)
	blocked("0", events.CauseApproverIneligible)

	document.Tiers["high"] = policy.Tier{Quorum: 2}
	p.Apply(document)
	for i := 1; i < 40; i++ {
		blocked(fmt.Sprint(i), events.CausePolicyReplaced)
	}
}

// lenient is a host's authority that knows everyone and allows everything.
type lenient struct{}

func (lenient) Principal(context.Context, events.Scope, string) (events.Principal, error) {
	return events.Principal{Roles: []string{policy.RoleRequester, policy.RoleReviewer}}, nil
}

func (lenient) Authorize(context.Context, policy.Case) (policy.Grant, error) {
	return policy.Grant{Allowed: true}, nil
}

func TestABarHereBlocksWhateverTheHostsAuthoritySays(t *testing.T) {
	t.Parallel()
	reviewer := []string{policy.RoleReviewer}
	for name, bar := range map[string]func(*Process){
		"a revoked voter":     func(p *Process) { p.Order(events.PrincipalRevoked{Project: Scope.Project, Name: "ann"}) },
		"a revoked requester": func(p *Process) { p.Order(events.PrincipalRevoked{Project: Scope.Project, Name: "agent"}) },
		"a disabled voter":    func(p *Process) { p.Apply(Policy(), events.Principal{Name: "ann", Roles: reviewer, Disabled: true}) },
		"a declared conflict": func(p *Process) {
			p.Apply(Policy(), events.Principal{Name: "ann", Roles: reviewer, Conflicts: []string{"agent"}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := Start(t, brokertest.Start(t), 1)
			p.Run(reconciler.New(reconciler.Options{Store: p.Store, Gate: policy.Gate{Outside: lenient{}}}).Run)
			p.Propose(Reviewed, "a")
			p.Do("a", Vote("ann", true))
			bar(p)
			p.Await("a", events.StatusBlocked)
		})
	}
}

func TestAfterALossTheTargetIsAskedOnlyOnceALostCallWouldShow(t *testing.T) {
	t.Parallel()
	const timeout, lag = 300 * time.Millisecond, 200 * time.Millisecond
	p, asked := Start(t, brokertest.Start(t), 1), make(chan time.Time, 16)
	target := &Target{OnVerify: func() { asked <- p.Store.Now() }}
	reconcile(p, p.Targets(targets.Config{Timeout: events.Duration(timeout), Lag: new(events.Duration(lag))}, target.Env(), Allowed))
	address := p.Propose(Allowed, "a").Address
	p.Order(events.RecoveryStarted{Cause: events.UnexplainedGap})
	p.Order(events.RecoveryConfirmed{Project: Scope.Project})
	loss := p.Recovery(address)
	p.Do("a", func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Release(loss, events.Released{}, now)
	})
	p.AwaitThat("a", "is cleared", func(op review.Operation) bool { return op.HeldBy(loss) == review.NotHeld })
	if after := (<-asked).Sub(loss.At); after < timeout+lag {
		t.Errorf("the target was asked %s after the loss", after)
	}
}

// BenchmarkStaleIntents measures a new process settling the intents of a killed one.
func BenchmarkStaleIntents(b *testing.B) {
	p, target := Start(b, brokertest.Start(b), 1), &Target{}
	set := p.Targets(noLag(), target.Env(), Allowed)
	var group sync.WaitGroup
	const writers = 256
	for w := range writers {
		group.Go(func() {
			for i := w; i < b.N; i += writers {
				target.Happen(crash(p, set, Allowed, fmt.Sprint(i)).Current().EffectID)
			}
		})
	}
	group.Wait()
	b.ResetTimer()
	restarted := p.Another()
	reconcile(restarted, set)
	brokertest.Eventually(b, "all are settled", func() bool { return restarted.Metric("countersign_queue_depth") == 0 })
}
