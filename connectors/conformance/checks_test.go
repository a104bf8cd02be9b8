package conformance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/verifiers"
)

// memory is a target with a connector and a verifier that are correct but for one named bug.
type memory struct {
	bug     string
	mu      sync.Mutex
	fault   Fault
	effects map[events.Digest][]string
}

func (m *memory) Call(ctx context.Context, e connectors.Effect) events.Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.fault == Down, ctx.Err() != nil && m.bug != "ignores its context":
		return connectors.NotSent(connectors.ClassUnreachable)
	case m.fault == Refuse && m.bug == "stores error text":
		return events.Result{Outcome: events.FailedAfterSend, VendorCode: "card of Ada Lovelace declined"}
	case m.fault == Refuse:
		return events.Result{Outcome: events.FailedAfterSend}
	}
	if len(m.effects[e.EffectID]) == 0 || m.bug == "does not deduplicate" {
		m.effects[e.EffectID] = append(m.effects[e.EffectID], string(e.Action))
	}
	switch {
	case m.fault == Healthy:
		return events.Result{Outcome: events.Succeeded}
	case m.fault == LoseAnswer && m.bug == "resends":
		m.effects[e.EffectID] = append(m.effects[e.EffectID], string(e.Action))
	case m.fault == Stall && m.bug == "takes a timeout for not sent":
		return connectors.NotSent(events.ClassTimeout)
	}
	return events.Result{}
}

func (m *memory) Verify(ctx context.Context, q verifiers.Query) events.Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := events.Verdict{Reason: "checked", Verifier: "memory/1", Evidence: events.Sum(nil)}
	switch seen := m.effects[q.EffectID]; {
	case ctx.Err() != nil, m.fault == Down && m.bug != "takes an error for absent":
	case len(seen) == 0:
		v.Answer = events.Absent
	case seen[0] == string(q.Action) || m.bug == "ignores the action":
		v.Answer = events.Present
	}
	return v
}

func (m *memory) rig() Rig {
	return Rig{
		Connector: m, Verifier: m, Action: []byte(`{"n":1}`), OtherAction: []byte(`{"n":2}`), Deduplicates: true,
		Inject: func(f Fault) { m.fault = f },
		Count: func(id events.Digest) int {
			m.mu.Lock()
			defer m.mu.Unlock()
			return len(m.effects[id])
		},
	}
}

func TestEachBugFailsExactlyItsCheck(t *testing.T) {
	for bug, want := range map[string][]string{
		"none":                         nil,
		"ignores its context":          {"an ended context sends nothing"},
		"stores error text":            {"a refusal is definite"},
		"resends":                      {"a lost answer is unknown and not resent"},
		"takes a timeout for not sent": {"a silent target is unknown"},
		"does not deduplicate":         {"a repeat is deduplicated"},
		"ignores the action":           {"another action is not present"},
		"takes an error for absent":    {"an unreachable target is not absent"},
	} {
		var failed []string
		for _, c := range checks {
			m := &memory{bug: bug, effects: map[events.Digest][]string{}}
			if err := c.run(trial{m.rig(), t.Context()}); err != nil && !errors.Is(err, errNotApplicable) {
				failed = append(failed, c.name)
			}
		}
		if !slices.Equal(failed, want) {
			t.Errorf("bug %q failed %q, want %q", bug, failed, want)
		}
	}
}
