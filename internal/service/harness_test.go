package service_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/payments"
)

const configText = `
tenants:
  acme:
    projects:
      billing:
        principals:
          agent:  {roles: [requester, executor]}
          rival:  {roles: [requester]}
          runner: {roles: [executor]}
          both:   {roles: [requester, reviewer, executor, operator]}
          ann:    {roles: [reviewer]}
          bob:    {roles: [reviewer]}
          cy:     {roles: [reviewer], conflicts: [customer-9]}
          chief:  {roles: [treasurer]}
          ops:    {roles: [operator, admin]}
          sam:    {roles: [operator]}
          audit:  {roles: [auditor]}
        policy:
          #lifecycle
          tiers:
            default: {quorum: 1, expires: 1h, retention: 2h}
            high:    {quorum: 2, expires: 1h, retention: 2h}
            top:     {quorum: 1, rank: 9, expires: 1h, approvers: [treasurer]}
            urgent:  {quorum: 1, expires: 1h, escalate_after: 1s, escalation: [treasurer]}
            brief:   {quorum: 1, expires: 1s, retention: 1s}
          actions:
            refund:
              summary: "Refund {action.amount}"
              schema: {type: object, required: [amount]}
              sensitive: {roles: [reviewer], ttl: 5m}
              compensation: {kind: charge, action: "{'amount': action.amount, 'undoes': effect_id}"}
              rules:
                - {when: "action.amount < 0", then: deny}
                - {when: "action.amount <= 2000", then: allow}
                - {when: "action.amount > 1000000", then: review, tier: top}
                - {then: review, tier: high}
            charge: {rules: [{then: review}]}
            tip:
              id: "tip/{action.order}"
              rules: [{then: allow, budget: {sum: 100, of: "action.amount", window: 1h}}]
            page:  {rules: [{then: review, tier: urgent}]}
            flash: {rules: [{then: review, tier: brief}]}
            deploy:
              run_by: caller
              rules: [{when: "has(action.prod)", then: review}, {then: allow}]
            mail: {run_by: caller, rules: [{then: allow}]}
        targets:
          refund: &bank
            timeout: 20s
            lag: 0s
            http: {url: "BANK/refunds"}
            verify: &lookup
              http: {url: "BANK/refunds/{effect_id}", present: "status == 200", absent: "status == 404"}
          charge: *bank
          tip: *bank
          page: *bank
          deploy: {lag: 0s, backoff: 10ms, verify: *lookup}
          mail: {lag: 0s}
      other:
        principals:
          god: {roles: [requester, reviewer, executor, operator, auditor, admin]}
        policy:
          actions:
            refund: {run_by: caller, rules: [{then: review}]}
`

// world is a whole Countersign and a payment server that counts its effects.
type world struct {
	*hosttest.Host
	t       *testing.T
	ctx     context.Context
	bank    *payments.Server
	text    string
	mu      sync.Mutex
	clients map[string]*client.Client
}

type setup struct {
	lifecycle string
	hold      func(*http.Request)
	host      func(*host.Options)
}

func start(t *testing.T, s setup) *world {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	w := &world{t: t, ctx: ctx, bank: must(payments.Start(s.hold)), clients: map[string]*client.Client{}}
	t.Cleanup(w.bank.Close)
	w.text = strings.NewReplacer("BANK", w.bank.URL, "#lifecycle", s.lifecycle).Replace(configText)
	w.Host = hosttest.Start(t, w.text, func(o *host.Options) {
		if s.host != nil {
			s.host(o)
		}
	})
	return w
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) as(name string) *client.Client {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.clients[name] == nil {
		w.clients[name] = w.Client(name)
	}
	return w.clients[name]
}

// do sends a verb that must be accepted.
func do[Request, Reply any](w *world, name string, verb api.Verb[Request, Reply], request Request) Reply {
	w.t.Helper()
	reply, err := client.Call(w.ctx, w.as(name), verb, request)
	if err != nil {
		w.t.Fatalf("%s by %s: %v", verb.Name, name, err)
	}
	return reply
}

// refused sends a verb that must be refused with the code.
func refused[Request, Reply any](w *world, code, name string, verb api.Verb[Request, Reply], request Request) {
	w.t.Helper()
	if _, err := client.Call(w.ctx, w.as(name), verb, request); api.CodeOf(err) != code {
		w.t.Errorf("%s by %s: got %v, want %s", verb.Name, name, err, code)
	}
}

// raw sends bytes as any NATS client would.
func (w *world) raw(name, verb, body string) string {
	c := w.as(name)
	w.eventually("the client is connected", c.Conn().IsConnected)
	return string(must(c.Conn().RequestWithContext(w.ctx, c.Caller().Subject(verb), []byte(body))).Data)
}

func ref(id string) api.Ref { return api.Ref{ID: id} }

func act(id string, version int) api.ActRequest {
	return api.ActRequest{Ref: ref(id), Version: version}
}

func why(id string) api.ReasonRequest { return api.ReasonRequest{Ref: ref(id)} }

func amount(cents int) []byte { return fmt.Appendf(nil, `{"amount":%d}`, cents) }

func proposal(kind, id string, cents int) api.ProposeRequest {
	return api.ProposeRequest{Kind: kind, ID: id, Action: amount(cents)}
}

func (w *world) propose(kind, id string, cents int) api.Operation {
	w.t.Helper()
	return do(w, "agent", api.Propose, proposal(kind, id, cents))
}

func (w *world) approve(id string, version int, names ...string) {
	w.t.Helper()
	for _, name := range names {
		do(w, name, api.Approve, act(id, version))
	}
}

// settles waits as the agent, and checks the status.
func (w *world) settles(id string, want events.Status) api.Operation {
	w.t.Helper()
	op, err := w.as("agent").Await(w.ctx, id)
	if err != nil || op.Status != want {
		w.t.Fatalf("%s settled as %s (%v), want %s", id, op.Status, err, want)
	}
	return op
}

func (w *world) effects(want int) {
	w.t.Helper()
	if got := w.bank.Count(); got != want {
		w.t.Errorf("the target counted %d effects, want %d", got, want)
	}
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for !holds() {
		select {
		case <-w.ctx.Done():
			w.t.Fatalf("timed out waiting until %s", what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// types is an operation's history as a line of event types.
func (w *world) types(id string) string {
	w.t.Helper()
	var types []string
	for _, e := range do(w, "audit", api.Export, api.HistoryRequest{Ref: ref(id)}).Events {
		types = append(types, string(e.Type))
	}
	return strings.Join(types, " ")
}

func (w *world) listAll(name string, request api.ListRequest) (ids []string) {
	w.t.Helper()
	for {
		page := do(w, name, api.List, request)
		if page.Lagging {
			continue
		}
		for _, op := range page.Operations {
			ids = append(ids, op.ID)
		}
		if request.Cursor = page.Cursor; page.Cursor == "" {
			return ids
		}
	}
}

// apply sends the config with one piece of text replaced, and keeps the change unless it is a dry run.
func (w *world) apply(old, with string, dryRun bool) api.Applied {
	w.t.Helper()
	if !strings.Contains(w.text, old) {
		w.t.Fatalf("the config has no %q", old)
	}
	text := strings.Replace(w.text, old, with, 1)
	if !dryRun {
		w.text = text
	}
	project, _ := must(config.Parse("test.yaml", []byte(text))).Project(w.as("ops").Caller().Scope)
	return do(w, "ops", api.Apply, api.ApplyRequest{Policy: must(json.Marshal(project.Policy)), Principals: project.PrincipalList(), DryRun: dryRun})
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// together runs the functions at once and counts those that succeed.
func together(n int, run func(i int) bool) (succeeded int) {
	results := make(chan bool)
	for i := range n {
		go func() { results <- run(i) }()
	}
	for range n {
		if <-results {
			succeeded++
		}
	}
	return succeeded
}
