package format_test

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/test/process"
	"countersign.example/countersign/verifiers"
)

// configText has reviews that outlive this software, and one kind that can be purged at once.
const configText = `
tenants:
  acme:
    projects:
      billing:
        principals:
          agent: {roles: [requester, executor]}
          ann:   {roles: [reviewer]}
          bob:   {roles: [reviewer]}
          cat:   {roles: [reviewer]}
          ops:   {roles: [operator, auditor, admin]}
        policy:
          tiers:
            default: {quorum: 1, expires: 36500d}
            high:    {quorum: 2, expires: 36500d}
            brief:   {quorum: 1, expires: 1s, retention: 1s}
          actions:
            refund:
              run_by: caller
              rules:
                - {when: "action.amount == 1", then: review, tier: brief}
                - {when: "action.amount <= 20", then: allow}
                - {then: review, tier: high}
            mail: {rules: [{then: allow}]}
`

func proposal(id string, amount int) api.ProposeRequest {
	return api.ProposeRequest{
		Kind: "refund", ID: id, Subjects: []string{"customer/7"},
		Action: fmt.Appendf(nil, `{"amount":%d,"rate":10.10,"account":9007199254740993,"name":"Zoë \u00e9"}`, amount),
	}
}

type story struct {
	t *testing.T
	*hosttest.Host
}

func say[Request, Reply any](s story, by string, verb api.Verb[Request, Reply], request Request) {
	must(client.Call(s.t.Context(), s.Client(by), verb, request))
}

func (s story) vote(by string, verb api.Verb[api.ActRequest, api.Operation], id string, version int) {
	say(s, by, verb, at(id, version))
}

func at(id string, version int) api.ActRequest {
	return api.ActRequest{Ref: api.Ref{ID: id}, Version: version, Reason: "a reason"}
}

func (s story) run(id string, failure error) (ran bool) {
	_, err := s.Client("agent").Do(s.t.Context(), api.BeginRequest{ProposeRequest: api.ProposeRequest{ID: id}},
		func(context.Context, client.Attempt) (events.Result, error) {
			ran = true
			return events.Result{ExternalID: "re_1"}, failure
		})
	if failure == nil {
		check(err)
	}
	return ran
}

type mailer struct{}

func (mailer) Call(context.Context, connectors.Effect) events.Result {
	return events.Result{Outcome: events.UnknownOutcome}
}

func (mailer) Verify(context.Context, verifiers.Query) events.Verdict {
	return events.Verdict{Answer: events.Present, Verifier: "mailer/1"}
}

// write makes a data folder with operations in many states, a revocation, a purge and a key rotation.
func write(t *testing.T, path string) {
	mail := host.TargetOf("acme", "billing", "mail")
	s := story{t, hosttest.Start(t, configText, func(o *host.Options) {
		o.Connectors, o.Verifiers = map[host.Target]connectors.Connector{mail: mailer{}}, map[host.Target]verifiers.Verifier{mail: mailer{}}
	})}
	for id, amount := range map[string]int{"pending": 99, "completed": 99, "reopened": 99, "blocked": 99, "failed": 20, "unknown": 20, "attested": 20, "purged": 1} {
		say(s, "agent", api.Propose, proposal(id, amount))
	}
	s.vote("ann", api.Claim, "pending", 1)
	s.vote("ann", api.Approve, "pending", 1)
	say(s, "cat", api.Edit, api.EditRequest{ActRequest: at("completed", 1), Action: proposal("", 98).Action})
	s.vote("ann", api.Approve, "completed", 2)
	s.vote("bob", api.Approve, "completed", 2)
	s.run("completed", nil)
	s.vote("ops", api.Escalate, "reopened", 1)
	s.vote("ann", api.Reject, "reopened", 1)
	say(s, "agent", api.Reopen, api.ReopenRequest{ActRequest: at("reopened", 1)})
	s.vote("agent", api.Cancel, "reopened", 2)
	s.vote("cat", api.Approve, "blocked", 1)
	say(s, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "cat"})
	s.run("failed", client.ErrRefused)
	say(s, "ops", api.Hold, api.HoldRequest{ReasonRequest: api.ReasonRequest{Ref: api.Ref{ID: "failed"}, Reason: "a case"}})
	s.run("unknown", errors.New("no answer"))
	s.run("attested", errors.New("no answer"))
	say(s, "ops", api.Resolve, api.ResolveRequest{ActRequest: at("attested", 1), Happened: new(true), Evidence: "a statement"})
	say(s, "ops", api.Delete, api.ReasonRequest{Ref: api.Ref{ID: "purged"}, Reason: "asked for"})
	ops := s.Client("ops")
	process.Eventually(t, "the purge is allowed", func() bool {
		_, err := client.Call(t.Context(), ops, api.Purge, api.Ref{ID: "purged"})
		return err == nil
	})

	s.Stop()
	keeper := session(t, s.Host)
	must(keeper.Rotate(t.Context(), false, time.Second))
	keeper.Close()
	s.Restart()
	say(s, "agent", api.Propose, api.ProposeRequest{Kind: "mail", ID: "reconciled", Action: []byte(`{}`)})
	for _, id := range []string{"reconciled", "unknown", "blocked"} {
		must(s.Client("ops").Await(t.Context(), id))
	}
	check(os.WriteFile(filepath.Join(s.Dir, factsFile), must(json.Marshal(factsOf(t, s.Client("ops")), json.Deterministic(true))), 0o600))
	s.Stop()

	for _, local := range []string{"address.json", "nats"} {
		check(os.RemoveAll(filepath.Join(s.Dir, local)))
	}
	file := must(os.Create(path))
	out := zip.NewWriter(file)
	check(errors.Join(out.AddFS(os.DirFS(s.Dir)), out.Close(), file.Close()))
}
