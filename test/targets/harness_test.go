// Package targets_test runs operations through every role to real targets that
// misbehave, and counts the effects at the target.
package targets_test

import (
	"fmt"
	"strings"
	"testing"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/broker/brokertest"
)

const (
	refund = `{"amount":4200}`
	// brisk keeps the waits of a test short. The lease is the timeout plus a few seconds.
	brisk = "timeout: 2s, lag: 100ms, backoff: 50ms, "
)

// system is a host on which a rule allows the kinds job and probe.
type system struct {
	*hosttest.Host
	t     *testing.T
	agent *client.Client
}

func configFor(target string) string {
	return fmt.Sprintf(`
tenants:
  acme:
    projects:
      billing:
        principals:
          agent: {roles: [requester]}
        policy:
          actions:
            job: {rules: [{then: allow}]}
            probe: {rules: [{then: allow}]}
        targets:
          job: {%s}
          probe: {nats: {subject: countersign.ext.probe}}
`, target)
}

func start(t *testing.T, target string, with ...func(*host.Options)) system {
	t.Helper()
	return startOn(t, configFor(target), with...)
}

func startOn(t *testing.T, config string, with ...func(*host.Options)) system {
	t.Helper()
	h := hosttest.Start(t, config, with...)
	return system{h, t, h.Client("agent")}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s system) propose(kind, id, action string) events.Digest {
	s.t.Helper()
	op, err := s.agent.Propose(s.t.Context(), api.ProposeRequest{Kind: kind, ID: id, Action: []byte(action)})
	check(s.t, err)
	return op.EffectID
}

// until waits for an operation to reach a state.
func (s system) until(id, what string, reached func(api.Operation) bool) (op api.Operation) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%s was last seen as %+v", id, op)
		}
	}()
	brokertest.Eventually(s.t, id+" is "+what, func() bool {
		var err error
		op, err = s.agent.Get(s.t.Context(), id)
		check(s.t, err)
		return reached(op)
	})
	return op
}

func (s system) verified(id string) api.Operation {
	s.t.Helper()
	return s.until(id, "verified", func(op api.Operation) bool { return op.Verified })
}

func (s system) verdict(id, reason string) api.Operation {
	s.t.Helper()
	return s.until(id, "given the verdict "+reason, func(op api.Operation) bool { return op.Verdict.Reason == reason })
}

// tally is what the log holds of an operation, beside what the target counted.
type tally struct {
	Status events.Status
	// Outcomes has the stored outcome of each attempt, with spaces between them.
	Outcomes string
	Effects  int
}

func (s system) expect(op api.Operation, count func(events.Digest) int, want tally) {
	s.t.Helper()
	timeline, err := client.Call(s.t.Context(), s.agent, api.History, api.HistoryRequest{Ref: api.Ref{ID: op.ID}})
	check(s.t, err)
	var outcomes []string
	for _, entry := range timeline.Events {
		if outcome := bind.MemberText(entry.Event, "result", "outcome"); outcome != "" {
			outcomes = append(outcomes, outcome)
		}
	}
	if got := (tally{op.Status, strings.Join(outcomes, " "), count(op.EffectID)}); got != want || op.Attempts != len(outcomes) {
		s.t.Errorf("%s: got %+v in %d attempts, want %+v", op.ID, got, op.Attempts, want)
	}
}
