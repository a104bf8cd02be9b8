package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/store"
	. "countersign.example/countersign/internal/store/storetest" //nolint:revive,staticcheck // The fixture is this test's vocabulary.
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/worker"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

func work(p *Process, config targets.Config, target *Target, kinds ...string) (stop func()) {
	return p.Run(worker.New(worker.Options{Store: p.Store, Targets: p.Targets(config, target.Env(), kinds...)}).Run)
}

func verified(op review.Operation) bool { return op.Current().Effect.Verified }

func TestRacingWorkersCallOncePerOperation(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p, target := Start(t, conn, replicas), &Target{}
		const n = 150
		var group sync.WaitGroup
		for i := range n {
			group.Go(func() { p.Propose(Allowed, fmt.Sprint(i)) })
		}
		group.Wait()
		p.Propose(Reviewed, "unapproved")
		// These copies never hear each other, so each goes for every operation.
		deaf := brokertest.OnWrite(func(out []byte) {
			copy(out, bytes.ReplaceAll(out, []byte("PUB countersign.pool"), []byte("PUB countersign.void")))
		})
		workers := []*Process{p.Another(deaf), p.Another(deaf), p.Another(deaf)}
		for _, w := range workers {
			work(w, targets.Config{}, target, Allowed, Reviewed)
		}
		for i := range n {
			p.AwaitThat(fmt.Sprint(i), "is verified", verified)
			if calls := target.Calls(fmt.Sprint(i)); calls != 1 {
				t.Errorf("operation %d was sent %d times", i, calls)
			}
		}
		var conflicts float64
		for _, w := range workers {
			conflicts += w.Metric("countersign_cas_conflicts_total")
		}
		if conflicts == 0 || target.Calls("unapproved") != 0 {
			t.Errorf("%v races, %d calls without approval", conflicts, target.Calls("unapproved"))
		}
	})
}

func TestASlowVerdictFollowsItsOutcome(t *testing.T) {
	t.Parallel()
	p, answer := Start(t, brokertest.Start(t), 1), make(chan struct{})
	work(p, targets.Config{}, &Target{OnVerify: func() { <-answer }}, Allowed)
	p.Propose(Allowed, "a")
	early := p.Await("a", events.StatusCompleted)
	close(answer)
	p.AwaitThat("a", "is verified", verified)
	if types := p.Types("a"); verified(early) || !slices.Equal(types, []events.Type{"proposed", "intent", "outcome", "reconciled"}) {
		t.Errorf("history %v", types)
	}
}

// beforeIntent runs once, while the first intent is on its way to the server.
func beforeIntent(interfere func()) nats.Option {
	once := sync.OnceFunc(interfere)
	return brokertest.OnWrite(func(out []byte) {
		if bytes.Contains(out, []byte("countersign.intent")) {
			once()
		}
	})
}

func TestWhatChangesAfterTheDecisionStillStopsTheCall(t *testing.T) {
	t.Parallel()
	for class, interfere := range map[string]func(admin, w *Process){
		events.ClassAuthorityGone: func(admin, _ *Process) { admin.Order(events.PrincipalRevoked{Project: Scope.Project, Name: "ann"}) },
		events.ClassPaused:        func(admin, _ *Process) { admin.Order(events.PauseSet{Project: Scope.Project, Paused: true}) },
		events.ClassLeaseLapsed:   func(_, w *Process) { w.Skew.Add(int64(time.Minute)) },
	} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			p, target := Start(t, brokertest.Start(t), 1), &Target{}
			var w atomic.Pointer[Process]
			w.Store(p.Another(beforeIntent(func() { interfere(p, w.Load()) })))
			work(w.Load(), targets.Config{MaxAttempts: 1}, target, Reviewed)
			p.Propose(Reviewed, "a")
			p.Do("a", Vote("ann", true))
			op := p.AwaitThat("a", "has an outcome", func(op review.Operation) bool { return op.Current().Effect.Last().Reported() })
			if r := op.Current().Effect.Last().Result; r.Outcome != events.FailedBeforeSend || r.Class != class || target.Calls("a") != 0 {
				t.Fatalf("result %+v after %d calls", r, target.Calls("a"))
			}
			switch class {
			case events.ClassAuthorityGone:
				p.Await("a", events.StatusBlocked)
			case events.ClassPaused:
				p.Order(events.PauseSet{Project: Scope.Project})
				p.Await("a", events.StatusCompleted)
			}
		})
	}
}

func TestALossFoundAfterTheDecisionStopsTheCall(t *testing.T) {
	t.Parallel()
	p, target := Start(t, brokertest.Start(t), 1), &Target{}
	work(p.Another(beforeIntent(func() { p.Order(events.RecoveryStarted{Cause: events.UnexplainedGap}) })), targets.Config{}, target, Allowed)
	p.Propose(Allowed, "a")
	op := p.AwaitThat("a", "has an outcome", func(op review.Operation) bool { return op.Current().Effect.Last().Reported() })
	if r := op.Current().Effect.Last().Result; r.Class != events.ClassPaused || target.Calls("a") != 0 {
		t.Errorf("result %+v after %d calls", r, target.Calls("a"))
	}
}

func TestNothingIsSentAfterExpiryOrRevocation(t *testing.T) {
	t.Parallel()
	p, target := Start(t, brokertest.Start(t), 1), &Target{}
	p.Propose(Reviewed, "expired")
	p.Do("expired", Vote("bob", true))
	p.Skew.Add(int64(3 * time.Hour))
	p.Propose(Reviewed, "revoked")
	p.Do("revoked", Vote("ann", true))
	p.Order(events.PrincipalRevoked{Project: Scope.Project, Name: "ann"})
	work(p, targets.Config{}, target, Reviewed)
	p.Await("expired", events.StatusExpired)
	denial := p.Await("revoked", events.StatusBlocked).Current().Denial
	if denial.Cause != events.CauseApproverIneligible || target.Calls("expired")+target.Calls("revoked") != 0 {
		t.Errorf("denial %+v, or the target was called", denial)
	}
}

type flakyAuthority struct {
	up    atomic.Bool
	asked atomic.Int32
}

func (*flakyAuthority) Principal(context.Context, events.Scope, string) (events.Principal, error) {
	return events.Principal{Roles: []string{policy.RoleRequester}}, nil
}

func (f *flakyAuthority) Authorize(context.Context, policy.Case) (policy.Grant, error) {
	if f.asked.Add(1); !f.up.Load() {
		return policy.Grant{}, errors.New("down")
	}
	return policy.Grant{Allowed: true}, nil
}

func TestAnUnreachableAuthorityDelaysDispatch(t *testing.T) {
	t.Parallel()
	p, target, authority := Start(t, brokertest.Start(t), 1), &Target{}, &flakyAuthority{}
	set := p.Targets(targets.Config{}, target.Env(), Allowed)
	p.Run(worker.New(worker.Options{Store: p.Store, Targets: set, Gate: policy.Gate{Outside: authority}}).Run)
	p.Propose(Allowed, "a")
	brokertest.Eventually(t, "it is asked again", func() bool { return authority.asked.Load() >= 3 })
	if status := p.Get("a").Status; status != events.StatusApproved || target.Calls("a") != 0 {
		t.Errorf("status %s after %d calls", status, target.Calls("a"))
	}
	authority.up.Store(true)
	p.Await("a", events.StatusCompleted)
}

func TestOnlyWhatWasNotSentIsRetried(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	target := &Target{OnCall: func(e connectors.Effect) events.OutcomeKind { return events.OutcomeKind(e.ID) }}
	work(p, targets.Config{MaxAttempts: 3, Backoff: events.Duration(time.Millisecond)}, target, Allowed)
	want := map[events.OutcomeKind]int{events.UnknownOutcome: 1, events.FailedAfterSend: 1, events.FailedBeforeSend: 3}
	for outcome := range want {
		p.Propose(Allowed, string(outcome))
	}
	p.Await(string(events.FailedBeforeSend), events.StatusExecutionFailed)
	for outcome, calls := range want {
		p.AwaitThat(string(outcome), "has its outcome", func(op review.Operation) bool { return op.Current().Effect.Outcome() == outcome })
		if got := target.Calls(string(outcome)); got != calls {
			t.Errorf("%s: %d calls, want %d", outcome, got, calls)
		}
	}
}

func TestAStalledTargetHoldsUpOnlyItselfAndAStopDrainsIt(t *testing.T) {
	t.Parallel()
	p, release := Start(t, brokertest.Start(t), 1), make(chan struct{})
	var inFlight atomic.Int32
	target := &Target{OnCall: func(e connectors.Effect) events.OutcomeKind {
		if e.Kind == Allowed {
			inFlight.Add(1)
			<-release
		}
		return events.Succeeded
	}}
	w := worker.New(worker.Options{Store: p.Store, Targets: p.Targets(targets.Config{Concurrency: 5}, target.Env(), Allowed, AlsoAllowed)})
	stopping, stop := context.WithCancel(t.Context())
	wait := p.Run(func(context.Context) error { return w.Run(stopping) })
	for i := range 200 {
		p.Propose(Allowed, fmt.Sprint(i))
	}
	p.Propose(AlsoAllowed, "other")
	p.Await("other", events.StatusCompleted)
	brokertest.Eventually(t, "the lane is full", func() bool { return inFlight.Load() == 5 })
	stop()
	close(release)
	wait()
	for status, want := range map[events.Status]int{events.StatusApproved: 195, events.StatusResuming: 0} {
		if page := Must(p.List(t.Context(), store.ListQuery{Project: Scope.Project, Status: status, Limit: 200}))(t); len(page.Rows) != want {
			t.Errorf("%d operations are %s, want %d", len(page.Rows), status, want)
		}
	}
}

func TestAnOutcomeIsStoredAlthoughItsFirstPublishFails(t *testing.T) {
	t.Parallel()
	p, target := Start(t, brokertest.Start(t), 1), &Target{}
	var misdirected atomic.Int32
	w := p.Another(brokertest.OnWrite(func(out []byte) {
		if bytes.Contains(out, []byte("countersign.outcome")) && misdirected.Add(1) <= 3 {
			copy(out, bytes.ReplaceAll(out, []byte("HPUB countersign.log"), []byte("HPUB countersign.lag")))
		}
	}))
	work(w, targets.Config{}, target, Allowed)
	p.Propose(Allowed, "a")
	p.Await("a", events.StatusCompleted)
	if misdirected.Load() != 4 || target.Calls("a") != 1 {
		t.Errorf("%d publishes, %d calls", misdirected.Load(), target.Calls("a"))
	}
}

func TestWorkGoesOnWhenTheLogsLeaderDies(t *testing.T) {
	t.Parallel()
	conn, servers := brokertest.ClusterServers(t)
	p := Start(t, conn, 3)
	leader := Must(stream.Stream{Conn: conn, Name: eventlog.StreamPrefix + Scope.Tenant}.Info(t.Context()))(t).Cluster.Leader
	doomed := servers[slices.IndexFunc(servers, func(s *server.Server) bool { return s.Name() == leader })]
	kill := sync.OnceFunc(doomed.Shutdown)
	target := &Target{OnCall: func(connectors.Effect) events.OutcomeKind {
		kill()
		return events.Succeeded
	}}
	work(p.Another(), targets.Config{}, target, Allowed)
	for _, id := range []string{"during", "after"} {
		p.Propose(Allowed, id)
		brokertest.Eventually(t, "the follower sees "+id+" complete", func() bool {
			op, _ := p.Cached(p.Address(id))
			return op.Status == events.StatusCompleted
		})
		if doomed.Running() || target.Calls(id) != 1 {
			t.Errorf("%s: %d calls, or the leader lives", id, target.Calls(id))
		}
	}
}
