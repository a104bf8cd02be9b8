package storetest

import (
	"context"
	"sync"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/verifiers"
)

// Target is an outside system that counts its calls and answers truthfully about them.
type Target struct {
	// OnCall chooses the outcome; only a success takes effect. The default is to succeed.
	OnCall   func(connectors.Effect) events.OutcomeKind
	OnVerify func()

	mu             sync.Mutex
	calls, queries map[string]int
	effects        map[events.Digest]bool
}

// Env plugs the target in as connector and verifier.
func (t *Target) Env() targets.Env { return targets.Env{Connector: t, Verifier: t} }

func (t *Target) with(use func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls == nil {
		t.calls, t.queries, t.effects = map[string]int{}, map[string]int{}, map[events.Digest]bool{}
	}
	use()
}

// Call implements connectors.Connector.
func (t *Target) Call(_ context.Context, effect connectors.Effect) events.Result {
	t.with(func() { t.calls[effect.ID]++ })
	outcome := events.Succeeded
	if t.OnCall != nil {
		outcome = t.OnCall(effect)
	}
	if outcome == events.Succeeded {
		t.Happen(effect.EffectID)
	}
	return events.Result{Outcome: outcome}
}

// Happen makes an effect show, as if a call that nobody heard back from had made it.
func (t *Target) Happen(effectID events.Digest) { t.with(func() { t.effects[effectID] = true }) }

// Verify implements verifiers.Verifier.
func (t *Target) Verify(_ context.Context, query verifiers.Query) events.Verdict {
	if t.OnVerify != nil {
		t.OnVerify()
	}
	verdict := events.Verdict{Answer: events.Absent}
	t.with(func() {
		if t.queries[query.ID]++; t.effects[query.EffectID] {
			verdict.Answer = events.Present
		}
	})
	return verdict
}

// Calls is how often an operation was sent.
func (t *Target) Calls(id string) (n int) {
	t.with(func() { n = t.calls[id] })
	return n
}

// Queries is how often an operation was asked about.
func (t *Target) Queries(id string) (n int) {
	t.with(func() { n = t.queries[id] })
	return n
}
