package natsauth_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host/hosttest"
)

const twoTenants = `
tenants:
  acme: &tenant
    projects:
      billing:
        principals:
          agent: {roles: [requester]}
          ann:   {roles: [reviewer]}
          eve:   {roles: [auditor]}
          ops:   {roles: [admin]}
        policy:
          actions: {deploy: {run_by: caller, rules: [{then: review}]}}
  other: *tenant
`

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func violated(conn *nats.Conn) bool {
	return conn.Flush() == nil && conn.LastError() != nil && strings.Contains(conn.LastError().Error(), "Permissions Violation")
}

func TestACallerSpeaksAndListensOnlyAsItself(t *testing.T) {
	h := hosttest.Start(t, twoTenants)
	for subject, allowed := range map[string]bool{
		"countersign.cmd.acme.billing.agent.get":    true,
		"countersign.cmd.acme.billing.ann.approve":  false,
		"countersign.cmd.other.billing.agent.get":   false,
		"countersign.log.acme.billing.0":            false,
		"countersign.notice.acme.billing.approved":  false,
		"_INBOX.acme.billing.ann.1":                 false,
		"$KV.COUNTERSIGN_INDEX_acme.key":            false,
		"$JS.API.STREAM.INFO.COUNTERSIGN_LOG_other": false,
	} {
		conn := h.Client("agent").Conn()
		if err := conn.Publish(subject, nil); err != nil || violated(conn) == allowed {
			t.Errorf("publishing to %s: allowed should be %v (%v)", subject, allowed, err)
		}
	}
	for _, c := range []struct {
		who, subject string
		allowed      bool
	}{
		{"agent", "_INBOX.acme.billing.agent.>", true},
		{"agent", "_INBOX.acme.billing.ann.>", false},
		{"agent", "_INBOX.>", false},
		{"agent", "countersign.cmd.>", false},
		{"agent", "countersign.notice.acme.billing.>", false},
		{"eve", "countersign.notice.acme.billing.>", true},
		{"eve", "countersign.notice.other.billing.>", false},
	} {
		conn := h.Client(c.who).Conn()
		if _, err := conn.SubscribeSync(c.subject); err != nil || violated(conn) == c.allowed {
			t.Errorf("%s subscribing to %s: allowed should be %v (%v)", c.who, c.subject, c.allowed, err)
		}
	}
}

func TestStrangersAreRefused(t *testing.T) {
	h := hosttest.Start(t, twoTenants)
	stranger := must(nkeys.CreateUser())
	for name, option := range map[string]nats.Option{
		"anonymous":                     nats.Name("anonymous"),
		"an unknown key":                nats.Nkey(must(stranger.PublicKey()), stranger.Sign),
		"a principal's public key only": nats.Nkey(h.Credentials("ops").PublicKey, stranger.Sign),
	} {
		if conn, err := nats.Connect(h.NATS, option); !errors.Is(err, nats.ErrAuthorization) {
			conn.Close()
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRevocationEndsNoticesOnAnOpenConnection(t *testing.T) {
	h := hosttest.Start(t, twoTenants)
	agent, eve := h.Client("agent"), h.Client("eve").Conn()
	notices := must(eve.SubscribeSync("countersign.notice.acme.billing.proposed"))
	if violated(eve) {
		t.Fatal(eve.LastError())
	}
	must(agent.Propose(t.Context(), api.ProposeRequest{Kind: "deploy", ID: "1", Action: jsontext.Value(`{}`)}))
	must(notices.NextMsg(patience))

	refusals := make(chan error, 8)
	eve.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err })
	must(client.Call(t.Context(), h.Client("ops"), api.RevokePrincipal, api.RevokeRequest{Name: "eve"}))
	select {
	case err := <-refusals:
		if !errors.Is(err, nats.ErrPermissionViolation) {
			t.Error(err)
		}
	case <-time.After(patience):
		t.Error("the subscription outlived the revocation")
	}
	if n := agent.Conn().Stats().Reconnects; n != 0 {
		t.Errorf("a bystander was disconnected %d times", n)
	}
}

func TestANewKeyWorksAtOnceAndAReplacedOneIsCutOff(t *testing.T) {
	h := hosttest.Start(t, twoTenants)
	closed := make(chan struct{})
	old := must(client.Connect(h.NATS, h.Credentials("ann"), nats.NoReconnect(), nats.ClosedHandler(func(*nats.Conn) { close(closed) })))
	defer old.Close()

	fresh := must(client.NewCredentials(old.Caller().Scope, "ann"))
	must(client.Call(t.Context(), h.Client("ops"), api.Apply, api.ApplyRequest{
		Policy: jsontext.Value(`{}`), Principals: []events.Principal{{Name: "ann", Roles: []string{"reviewer"}, Key: fresh.PublicKey}},
	}))
	must(client.Connect(h.NATS, fresh)).Close()
	if _, err := client.Connect(h.NATS, h.Credentials("ann")); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("the old key: %v", err)
	}
	select {
	case <-closed:
	case <-time.After(patience):
		t.Error("the old key's connection stayed open")
	}
}
