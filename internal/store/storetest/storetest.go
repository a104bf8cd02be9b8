// Package storetest sets up a tenant on a real server for tests of the store and the roles.
package storetest

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

// Scope is the tenant and project of every test.
var Scope = events.Scope{Tenant: "acme", Project: "billing"}

// The kinds of action in Policy.
const (
	// Reviewed needs one vote. It escalates after an hour and expires after two.
	Reviewed = "refund"
	// Allowed and AlsoAllowed need none.
	Allowed     = "mail"
	AlsoAllowed = "ticket"
)

// Policy is the project's first policy.
func Policy() policy.Document {
	allow := policy.Action{Rules: []policy.Rule{{Then: policy.Allow}}}
	return policy.Document{
		Tiers: map[string]policy.Tier{
			"high": {Quorum: 1, EscalateAfter: events.Duration(time.Hour), Expires: events.Duration(2 * time.Hour)},
		},
		Actions: map[string]policy.Action{
			Reviewed: {Rules: []policy.Rule{{Then: policy.Review, Tier: "high"}}}, Allowed: allow, AlsoAllowed: allow,
		},
	}
}

// Process is one running store, as a process of the product would have.
type Process struct {
	*store.Tenant
	Store *store.Store
	// Skew moves this process's clock, in nanoseconds.
	Skew     atomic.Int64
	t        testing.TB
	registry *prometheus.Registry
}

// Must returns the value, and fails the test on an error.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Start makes the tenant, with the requester "agent" and the reviewers "ann" and "bob".
func Start(t testing.TB, conn *nats.Conn, replicas int) *Process {
	t.Helper()
	p := start(t, store.Options{Conn: conn, Keys: Must(keys.Generate())(t), Replicas: replicas})
	p.Apply(Policy(),
		events.Principal{Name: "agent", Roles: []string{policy.RoleRequester}},
		events.Principal{Name: "ann", Roles: []string{policy.RoleReviewer}},
		events.Principal{Name: "bob", Roles: []string{policy.RoleReviewer}})
	return p
}

// Another starts a second process, with its own connection and caches.
func (p *Process) Another(options ...nats.Option) *Process {
	p.t.Helper()
	o := p.Store.Options()
	o.Conn = brokertest.Connect(p.t, o.Conn.ConnectedUrl(), options...)
	return start(p.t, o)
}

func start(t testing.TB, o store.Options) *Process {
	t.Helper()
	p := &Process{t: t, registry: prometheus.NewRegistry()}
	o.Registry, o.Log = p.registry, slog.New(slog.NewTextHandler(t.Output(), nil))
	o.Now = func() time.Time { return time.Now().Add(time.Duration(p.Skew.Load())) }
	p.Store = Must(store.New(o))(t)
	p.Tenant = Must(p.Store.CreateTenant(t.Context(), Scope.Tenant))(t)
	p.Run(p.Store.Run)
	brokertest.Eventually(t, "the store is ready", p.Store.Ready)
	return p
}

// Run runs a role until the test ends or stop is called; stop waits for it.
func (p *Process) Run(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			p.t.Error(err)
		}
	})
	p.t.Cleanup(stop)
	return stop
}

// Targets builds one target for each of the kinds.
func (p *Process) Targets(config targets.Config, env targets.Env, kinds ...string) *targets.Set {
	p.t.Helper()
	all := map[targets.Key]*targets.Target{}
	for _, kind := range kinds {
		all[targets.Key{Scope: Scope, Kind: kind}] = Must(targets.Build(kind, config, env))(p.t)
	}
	set := &targets.Set{}
	set.Replace(all)
	return set
}

// Apply replaces the policy and sets principals.
func (p *Process) Apply(document policy.Document, principals ...events.Principal) {
	p.t.Helper()
	p.Order(events.Applied{By: "ops", Project: Scope.Project, Policy: Must(json.Marshal(document))(p.t), Principals: principals})
}

// Order appends a control event.
func (p *Process) Order(event events.Event) {
	p.t.Helper()
	if _, err := p.UpdateControl(p.t.Context(), func(*policy.Control) (events.Event, error) { return event, nil }); err != nil {
		p.t.Error(err)
	}
}

// Address is where the operation with this id is kept.
func (p *Process) Address(id string) events.Address {
	return events.Address{Scope: Scope, Handle: p.Store.Options().Keys.Digest(Scope, "id", id)}
}

// Do appends what the decision returns, and marks the test failed on any error.
func (p *Process) Do(id string, decide store.Decision, refs ...string) review.Operation {
	p.t.Helper()
	op, _, err := p.Update(p.t.Context(), p.Address(id), decide, refs...)
	if err != nil {
		p.t.Errorf("%s: %v", id, err)
	}
	return op
}

// Draft judges an action under the present policy.
func (p *Process) Draft(kind string, now time.Time) (events.Draft, error) {
	action := jsontext.Value(`{"amount":10.10,"note":"content-marker"}`)
	judgement, err := p.CachedControl().Project(Scope.Project).Policy.Judge(kind, action, "agent", "", false, now)
	digest, digestErr := events.DigestJSON(action)
	return events.Draft{By: "agent", Action: action, ActionDigest: digest, Terms: judgement.Terms}, cmp.Or(err, digestErr)
}

// Proposal is the decision to propose.
func (p *Process) Proposal(kind, id string) store.Decision {
	return func(op review.Operation, now time.Time) (events.Event, error) {
		draft, err := p.Draft(kind, now)
		if err != nil {
			return nil, err
		}
		return op.Propose(p.Address(id), events.Proposed{ID: id, Kind: kind, Draft: draft}, now)
	}
}

// Propose starts an operation.
func (p *Process) Propose(kind, id string, refs ...string) review.Operation {
	p.t.Helper()
	return p.Do(id, p.Proposal(kind, id), refs...)
}

// Vote is the decision to vote on the first version.
func Vote(by string, approves bool) store.Decision {
	return func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Vote(events.Act{Version: 1, By: by}, approves, now)
	}
}

// Get loads an operation.
func (p *Process) Get(id string) review.Operation {
	p.t.Helper()
	return Must(p.Load(p.t.Context(), p.Address(id)))(p.t)
}

// Await waits until an operation has a status.
func (p *Process) Await(id string, status events.Status) review.Operation {
	p.t.Helper()
	return p.AwaitThat(id, "is "+string(status), func(op review.Operation) bool { return op.Status == status })
}

// AwaitThat waits until a condition holds of an operation.
func (p *Process) AwaitThat(id, what string, holds func(review.Operation) bool) (op review.Operation) {
	p.t.Helper()
	brokertest.Eventually(p.t, id+" "+what, func() bool {
		op = p.Get(id)
		return holds(op)
	})
	return op
}

// Types lists the types of an operation's events.
func (p *Process) Types(id string) (types []events.Type) {
	p.t.Helper()
	for _, r := range Must(p.History(p.t.Context(), p.Address(id)))(p.t) {
		types = append(types, events.TypeOf(r.Event))
	}
	return types
}

// Metric sums the series of a counter or a gauge.
func (p *Process) Metric(name string) (sum float64) {
	p.t.Helper()
	for _, family := range Must(p.registry.Gather())(p.t) {
		for _, m := range family.GetMetric() {
			if family.GetName() == name {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}
