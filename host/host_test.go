package host_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/policy/remote"
	"countersign.example/countersign/verifiers"
)

const base = `
tenants:
  acme: &tenant
    projects:
      billing:
        principals:
          agent: {roles: [requester]}
          ops:   {roles: [operator, admin]}
        policy:
          tiers: {default: {quorum: 1, retention: 2d}}
          actions:
            refund: {rules: [{then: allow}], sensitive: {roles: [operator]}}
`

var billing = events.Scope{Tenant: "acme", Project: "billing"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(data []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(data)
}

func (j *journal) attach(o *host.Options) { o.Log = slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) has(text string) func() bool {
	return func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return strings.Contains(j.text.String(), text)
	}
}

// target starts a server, and returns the config's lines for it and its count of calls.
func target(t *testing.T) (string, *atomic.Int32) {
	calls := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	t.Cleanup(server.Close)
	return "        targets: {refund: {http: {url: '" + server.URL + "'}}}\n", calls
}

func refund(t *testing.T, c *client.Client, id string) api.Operation {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	must(c.Propose(ctx, api.ProposeRequest{Kind: "refund", ID: id, Action: jsontext.Value(`{}`)}))
	return must(c.Await(ctx, id))
}

func TestReload(t *testing.T) {
	t.Parallel()
	first, firstCalls := target(t)
	second, secondCalls := target(t)
	var log journal
	h := hosttest.Start(t, base+first, log.attach)
	agent := h.Client("agent")

	h.WriteConfig(base + second + "  oops: [")
	eventually(t, "the fault is reported", log.has("not in force"))
	refund(t, agent, "1")

	h.WriteConfig(base + second + "  newco: *tenant\n")
	eventually(t, "the file is reloaded", log.has("reloaded"))
	refund(t, agent, "2")
	refund(t, h.Client("newco/billing/agent"), "1")
	if firstCalls.Load() != 1 || secondCalls.Load() != 2 {
		t.Errorf("the targets got %d and %d calls", firstCalls.Load(), secondCalls.Load())
	}
}

func TestARestartKeepsTheLogInForce(t *testing.T) {
	t.Parallel()
	lines, calls := target(t)
	var log journal
	h := hosttest.Start(t, base+lines, log.attach)
	agent := h.Client("agent")
	if mode := must(os.Stat(datadir.CredentialsFile(h.Dir, billing, "agent"))).Mode().Perm(); mode != 0o600 || log.has("drifted")() {
		t.Errorf("after a first start, credentials have mode %o and the log is: %s", mode, &log.text)
	}

	h.Stop()
	h.WriteConfig(strings.Replace(base, "then: allow", "then: deny", 1) + lines)
	h.Restart()
	if refund(t, agent, "1"); calls.Load() != 1 || !log.has("drifted")() {
		t.Errorf("the stored policy must allow the call, with a warning; got %d calls", calls.Load())
	}

	must(client.Call(t.Context(), h.Client("ops"), api.RevokePrincipal, api.RevokeRequest{Name: "agent"}))
	h.Restart()
	if _, err := agent.Propose(t.Context(), api.ProposeRequest{Kind: "refund", ID: "2", Action: jsontext.Value(`{}`)}); api.CodeOf(err) == "" {
		t.Errorf("a revoked principal got %v", err)
	}
}

func TestOnlyAProjectWithNoAdminTakesOneFromTheFile(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, strings.Replace(base, ", admin", "", 1))
	for _, name := range []string{"root", "intruder"} {
		h.Stop()
		h.WriteConfig(strings.Replace(base, "ops: ", name+": ", 1))
		h.Restart()
	}
	list := must(client.Call(t.Context(), h.Client("root"), api.Principals, struct{}{}))
	if len(list.Principals) != 3 {
		t.Errorf("want agent, ops and root; got %+v", list.Principals)
	}
}

func TestPlugIns(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	key := host.TargetOf("acme", "billing", "refund")
	h := hosttest.Start(t, strings.Replace(base, "quorum: 1", "quorum: 1, require_verifier: true", 1), func(o *host.Options) {
		o.Connectors = map[host.Target]connectors.Connector{key: connectors.Func(func(context.Context, connectors.Effect) events.Result {
			calls.Add(1)
			return events.Result{Outcome: events.Succeeded}
		})}
		o.Verifiers = map[host.Target]verifiers.Verifier{key: verifiers.Func(func(context.Context, verifiers.Query) events.Verdict {
			return events.Verdict{Answer: events.Present}
		})}
	})
	if op := refund(t, h.Client("agent"), "1"); !op.Verified || calls.Load() != 1 {
		t.Errorf("%d calls gave %+v", calls.Load(), op)
	}
}

func TestAnAppliedDemandForAVerifierHoldsBackDispatch(t *testing.T) {
	t.Parallel()
	lines, calls := target(t)
	var log journal
	h := hosttest.Start(t, base+lines, log.attach)
	must(client.Call(t.Context(), h.Client("ops"), api.Apply, api.ApplyRequest{Policy: jsontext.Value(
		`{"tiers":{"default":{"quorum":1,"require_verifier":true}},"actions":{"refund":{"rules":[{"then":"allow"}]}}}`)}))
	must(h.Client("agent").Propose(t.Context(), api.ProposeRequest{Kind: "refund", ID: "1", Action: jsontext.Value(`{}`)}))
	eventually(t, "the worker says why it waits", log.has("requires a verifier"))
	if calls.Load() != 0 {
		t.Error("the target was called")
	}
}

func TestAnAppliedDemandForAVerifierRefusesBegin(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, strings.Replace(base, "[requester]", "[requester, executor]", 1), func(o *host.Options) {
		o.Verifiers = map[host.Target]verifiers.Verifier{host.TargetOf("acme", "billing", "checked"): verifiers.Func(nil)}
	})
	const kind = `{"run_by":"caller","rules":[{"then":"allow"}]}`
	must(client.Call(t.Context(), h.Client("ops"), api.Apply, api.ApplyRequest{Policy: jsontext.Value(
		`{"tiers":{"default":{"quorum":1,"require_verifier":true}},"actions":{"checked":` + kind + `,"bare":` + kind + `}}`)}))
	for kind, code := range map[string]string{"checked": "", "bare": "no_verifier"} {
		step, err := client.Call(t.Context(), h.Client("agent"), api.Begin, api.BeginRequest{
			ProposeRequest: api.ProposeRequest{Kind: kind, ID: kind, Action: jsontext.Value(`{}`)}, Nonce: strings.Repeat("n", api.MinSecret),
		})
		if api.CodeOf(err) != code || (step.Next == api.NextRun) != (code == "") {
			t.Errorf("begin of %s: %s, %v", kind, step.Next, err)
		}
	}
}

func TestExtensionsOverNATS(t *testing.T) {
	t.Parallel()
	lines, calls := target(t)
	h := hosttest.Start(t, base+lines+"extensions: {authority: true, source: true}\n")
	dialer := broker.Dialer{URL: h.NATS, Keys: must(keys.Load(keys.Folder(h.Dir), keys.All()...)), Log: slog.Default()}
	answer := func(key keys.Name, subject, reply string) {
		conn := must(dialer.Connect(key))
		t.Cleanup(conn.Close)
		must(conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond([]byte(reply)) }))
		must(conn.RTT())
	}
	answer(keys.ExtAuthority, remote.PrincipalSubject, `{"roles":["requester","operator"]}`)
	answer(keys.ExtAuthority, remote.AuthorizeSubject, `{"allowed":true}`)
	answer(keys.ExtSource, "countersign.ext.source", `{"content":"the case file"}`)

	ops := h.Client("ops") // Only the outside authority makes it a requester.
	refund(t, ops, "1")
	view := must(client.Call(t.Context(), ops, api.View, api.ViewRequest{Ref: api.Ref{ID: "1"}, Purpose: "audit"}))
	if calls.Load() != 1 || string(view.Content) != `"the case file"` {
		t.Errorf("%d calls, and the view %s", calls.Load(), view.Content)
	}
}

func TestStartIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	running := hosttest.Start(t, base)
	lost := hosttest.Start(t, base)
	lost.Stop()
	if err := os.RemoveAll(keys.Folder(lost.Dir)); err != nil {
		t.Fatal(err)
	}
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	for want, c := range map[string]struct {
		text    string
		options host.Options
	}{
		"another `countersign serve`": {base, host.Options{Dir: running.Dir}},
		"not the keys that wrote it":  {base, host.Options{Dir: lost.Dir}},
		"listen.http":                 {base, host.Options{Dir: t.TempDir(), HTTP: taken.Addr().String()}},
		"countersign keys init":       {base, host.Options{Dir: t.TempDir(), Roles: []host.Role{host.Worker}}},
		`c.yaml:12: tier "default" requires a verifier`: {
			strings.Replace(base, "quorum: 1", "quorum: 1, require_verifier: true", 1), host.Options{Dir: t.TempDir()},
		},
		"c.yaml:13: bearer: ": {
			base + "        targets: {refund: {http: {url: 'http://127.0.0.1:9000', auth: {bearer: {file: missing}}}}}\n", host.Options{Dir: t.TempDir()},
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		c.options.Config, c.options.Ready = t.TempDir()+"/c.yaml", func(host.Address) { cancel() }
		err := os.WriteFile(c.options.Config, []byte(c.text+"listen: {nats: '127.0.0.1:0', http: '127.0.0.1:0'}"), 0o600)
		if err = errors.Join(err, host.Run(ctx, c.options)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		cancel()
	}
	must(client.Call(t.Context(), running.Client("agent"), api.Describe, struct{}{}))
}
