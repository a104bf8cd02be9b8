// Package web_test uses the HTTP API and the inbox as agents and reviewers do,
// against a whole host, a real target and an identity provider on loopback.
package web_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/cli"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/sensitive"
	"countersign.example/countersign/test/process"
)

// projects takes the address of the target and its config. A payout has no verifier.
const projects = `
tenants:
  acme:
    projects:
      billing:
        principals:
          agent: {roles: [requester, executor]}
          maya:  {roles: [reviewer]}
          jonas: {roles: [reviewer]}
          priya: {roles: [reviewer]}
          ops:   {roles: [operator, auditor, admin]}
        groups:
          Finance team: [reviewer]
          on-call: [operator]
        policy:
          tiers:
            high: {quorum: 2, expires: 24h, retention: 90d}
          actions:
            refund:
              summary: "Refund {action.amount} cents on order {action.order}"
              sensitive: {roles: [reviewer], ttl: 5m}
              compensation: {kind: recharge, action: '{"amount": action.amount}'}
              rules:
                - {name: small, when: "action.amount <= 2000", then: allow}
                - {name: large-refund, when: "action.amount > 2000", then: review, tier: high}
            recharge: {rules: [{then: allow}]}
            payout: {summary: "Pay out {action.amount} cents", rules: [{then: allow}]}
            deploy: {run_by: caller, rules: [{then: allow}]}
        targets:
          refund: {%[2]s}
          recharge: {%[2]s}
          payout: {http: {url: "%[1]s/refunds"}}
      payroll:
        principals:
          clerk: {roles: [reviewer, admin]}
        groups:
          payroll: [reviewer]
`

const cardholder = "Ada Quillfeather"

type site struct {
	*hosttest.Host
	t          *testing.T
	text       string
	target     *targettest.Refunds
	agent, ops *client.Client
}

// start runs a host whose config has the given web section.
func start(t *testing.T, web string) *site {
	t.Parallel()
	s := &site{t: t, target: targettest.NewRefunds(t)}
	s.text = web + fmt.Sprintf(projects, s.target.Server.URL, s.target.Config())
	s.Host = hosttest.Start(t, s.text, func(o *host.Options) {
		o.Source = sensitive.Func(func(context.Context, sensitive.Request) (jsontext.Value, error) {
			return jsontext.Value(`{"cardholder":"` + cardholder + `"}`), nil
		})
	})
	s.agent, s.ops = s.Client("agent"), s.Client("ops")
	return s
}

// secondCopy runs another review-service on the same log.
func (s *site) secondCopy() *hosttest.Host {
	return hosttest.Start(s.t, s.text, func(o *host.Options) {
		o.Dir, o.NATS, o.Roles = s.Dir, s.NATS, []host.Role{host.Service}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// try runs the command line, and returns its standard output or else its error.
func (s *site) try(line string) (string, bool) {
	var out, errOut bytes.Buffer
	if cli.Main(s.t.Context(), append(strings.Fields(line), "--dir", s.Dir, "--url", s.NATS), nil, &out, &errOut) != 0 {
		return errOut.String(), false
	}
	return strings.TrimSpace(out.String()), true
}

func (s *site) cli(line string) string {
	s.t.Helper()
	out, ok := s.try(line)
	if !ok {
		s.t.Fatalf("countersign %s: %s", line, out)
	}
	return out
}

func (s *site) propose(kind, id, action string) api.Operation {
	return must(s.agent.Propose(s.t.Context(), api.ProposeRequest{Kind: kind, ID: id, Action: jsontext.Value(action)}))
}

// refund proposes one that needs two approvals.
func (s *site) refund(order string) api.Operation {
	return s.propose("refund", "refund/order-"+order, `{"order":"`+order+`","amount":4200}`)
}

// unknown makes an operation whose target acts and then hangs up.
func (s *site) unknown(id string) api.Operation {
	s.target.Inject(conformance.LoseAnswer)
	defer s.target.Inject(conformance.Healthy)
	s.propose("payout", id, `{"amount":18000}`)
	op := must(s.agent.Await(s.t.Context(), id))
	if op.Outcome != events.UnknownOutcome || s.target.Fired() == 0 {
		s.t.Fatalf("the outcome is %q", op.Outcome)
	}
	return op
}

func (s *site) get(id string) api.Operation { return must(s.ops.Get(s.t.Context(), id)) }

func (s *site) awaitStatus(id string, status events.Status) {
	s.t.Helper()
	process.Eventually(s.t, id+" is "+string(status), func() bool { return s.get(id).Status == status })
}

func pageOf(op api.Operation) string { return "/r/acme/billing/" + op.Handle }

const (
	queue  = "/queue/acme/billing"
	ledger = "/ledger/acme/billing"
)
