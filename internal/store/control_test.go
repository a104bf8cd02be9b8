package store_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/store"
	. "countersign.example/countersign/internal/store/storetest" //nolint:revive,staticcheck // The fixture is this test's vocabulary.
	"countersign.example/countersign/policy"
)

func pause(paused bool) events.Event { return events.PauseSet{Project: Scope.Project, Paused: paused} }

// reopen returns the tenant as a new process with these keys would see it.
func reopen(t *testing.T, p *Process, set *keys.Set) (*store.Tenant, error) {
	t.Helper()
	options := p.Store.Options()
	options.Registry, options.Keys = nil, set
	return Must(store.New(options))(t).CreateTenant(t.Context(), Scope.Tenant)
}

func TestControlSkipsJunkAndReplays(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p := Start(t, conn, replicas)
		p.Order(pause(true))
		old := Must(p.Log().Get(t.Context(), p.CachedControl().Seq))(t)
		p.Order(pause(false))
		old.After = &p.CachedControl().Seq
		publish(t, p, old)
		publish(t, p, events.Stored{Subject: old.Subject, Data: []byte("junk")})
		p.Order(events.PrincipalRevoked{Project: Scope.Project, Name: "ann"})

		fresh := p.Another()
		project := Must(fresh.Control(t.Context()))(t).Project(Scope.Project)
		if skipped := fresh.Metric("countersign_control_skipped_total"); project.Paused("", "") || !project.Principals["ann"].Revoked || skipped != 2 {
			t.Errorf("skipped %v, project %+v", skipped, project)
		}
	})
}

func TestControlFailsClosed(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	if _, err := reopen(t, p, Must(keys.Generate())(t)); !errors.Is(err, events.ErrCorrupt) {
		t.Errorf("with other keys: %v", err)
	}
	_, err := p.UpdateControl(t.Context(), func(*policy.Control) (events.Event, error) { return events.KeyRevoked{Key: "none"}, nil })
	if _, readErr := p.Control(t.Context()); err == nil || readErr != nil {
		t.Errorf("an event that cannot replay: %v, and afterwards %v", err, readErr)
	}

	p.Order(events.PrincipalRevoked{Project: Scope.Project, Name: "ann"})
	revocation := p.CachedControl().Seq
	p.Order(pause(true))
	if err := p.Log().Erase(t.Context(), revocation); err != nil {
		t.Fatal(err)
	}
	if _, err := reopen(t, p, p.Store.Options().Keys); !errors.Is(err, events.ErrCorrupt) {
		t.Errorf("without the revocation: %v", err)
	}
	if err := p.Log().Erase(t.Context(), p.CachedControl().Seq); err != nil {
		t.Fatal(err)
	}
	if _, err := p.Control(t.Context()); !errors.Is(err, events.ErrCorrupt) {
		t.Errorf("without the last event: %v", err)
	}
}

func TestARevokedKeySignsNothingNewAndItsOldEventsStand(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	p.Propose(Reviewed, "old")
	p.Order(events.KeyAdded{Key: Must(keys.Generate())(t).Public(events.ReviewKey), Use: events.ReviewKey})
	op := p.Propose(Reviewed, "new")
	p.Order(events.KeyRevoked{Key: p.Store.Options().Keys.Public(events.ReviewKey)})
	if _, _, err := p.Update(t.Context(), op.Address, Vote("ann", true)); !strings.Contains(fmt.Sprint(err), "revoked") {
		t.Errorf("a vote with the revoked key: %v", err)
	}
	publish(t, p, signed(t, p, op, events.ReviewKey, events.Approved{Act: events.Act{Version: 1, By: "ann"}}))
	fresh := p.Another()
	if old, forged := fresh.Get("old").Status, fresh.Get("new").Status; old != events.StatusPending || forged != events.StatusQuarantined {
		t.Errorf("statuses %s and %s", old, forged)
	}
}

func TestAChainLosesNoUpdateAndCannotBeRewound(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	address := events.Address{Scope: events.Scope{Tenant: Scope.Tenant}, Handle: "budget-1"}
	spend := func(p *Process) (count int) {
		err := p.UpdateChain(t.Context(), address, func(last events.Event) (events.Event, error) {
			spent, _ := last.(events.BudgetSpent)
			count = len(spent.Spends) + 1
			return events.BudgetSpent{Spends: make([]events.Spend, count)}, nil
		})
		if err != nil {
			t.Error(err)
		}
		return count
	}
	var group sync.WaitGroup
	for _, process := range []*Process{p, p.Another()} {
		for range 10 {
			group.Go(func() { spend(process) })
		}
	}
	group.Wait()
	first, head := Must(p.Log().Next(t.Context(), address.Subject(), 0))(t), Must(p.Log().Last(t.Context(), address.Subject()))(t)
	first.After = &head.Seq
	publish(t, p, first)
	if a, b := spend(p), spend(p); a != 21 || b != 22 {
		t.Errorf("counted %d and then %d", a, b)
	}
}
