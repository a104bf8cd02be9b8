package service_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/service"
	"countersign.example/countersign/policy"
)

func TestMissingForeignAndForbiddenLookTheSame(t *testing.T) {
	w := start(t, setup{})
	const secret = `"nonce":"0123456789abcdef"`
	members := map[string]string{
		"approve": `"version":1`, "reject": `"version":1`, "reopen": `"version":1`, "edit": `"version":1,"action":{"amount":1}`,
		"view": `"purpose":"p"`, "resolve": `"happened":true,"reason":"r","evidence":"e"`,
		"begin": secret, "renew": secret, "finish": secret + `,"outcome":"succeeded"`,
	}
	do(w, "acme/other/god", api.Propose, proposal("refund", "foreign", 4200))
	w.propose("refund", "forbidden", 2000000)
	tried := 0
	for _, e := range service.Endpoints() {
		if _, namesOne := e.Request.FieldByName("ID"); !namesOne || e.Name == api.Propose.Name {
			continue
		}
		tried++
		// Each of these has some role, and none may see a review of the top tier.
		for _, name := range []string{"rival", "runner", "ann"} {
			for _, id := range []string{"missing", "foreign", "forbidden"} {
				body := strings.TrimSuffix(fmt.Sprintf(`{"id":%q,%s`, id, members[e.Name]), ",") + "}"
				equal(t, e.Name+" of "+id+" by "+name, w.raw(name, e.Name, body), `{"error":{"code":"not_found","message":"Review not found"}}`)
			}
		}
	}
	equal(t, "at least the known verbs were tried", tried >= 22, true)
	equal(t, "what the denied callers wrote", w.types("forbidden"), "proposed")
	equal(t, "their list", len(w.listAll("rival", api.ListRequest{}))+len(w.listAll("ann", api.ListRequest{})), 0)
}

func TestBadInputIsRefusedByName(t *testing.T) {
	w := start(t, setup{})
	propose := func(members string) string { return `{"kind":"refund","id":"x",` + members + `}` }
	for _, c := range []struct{ verb, body, want string }{
		{"propose", `{"kind":`, "invalid JSON"},
		{"propose", `[]`, "must be a JSON object"},
		{"prpose", `{}`, `no verb \"prpose\"; the verbs are: `},
		{"get", `{"id":"x","as":"ops"}`, `unknown member \"as\"`},
		{"approve", `{"id":"x","version":"1"}`, `\"version\" must be a whole number`},
		{"approve", `{"id":"x"}`, "name the version"},
		{"get", `{"handle":"*"}`, "32 hex digits"},
		{"get", `{"id":"x","handle":"y"}`, "either id or handle"},
		{"lookup", `{}`, "either id or effect_id"},
		{"resolve", `{"id":"x","reason":"r","evidence":"e"}`, "happened: it is required"},
		{"propose", `{"kind":"refund","id":"x"}`, "action: it is required"},
		{"run-seal", `{"run":"r"}`, "does not have run_audit"},
		{"await", `{"id":"x","timeout":"1h"}`, "limit of 5m"},
		{"list", `{"status":"open"}`, "is not one of"},
		{"list", `{"cursor":"?"}`, "cursor"},
		{"propose", `{"kind":"refund","action":{"amount":1}}`, "id: it is required"},
		{"propose", `{"kind":"wire","id":"x","action":{}}`, "lists no action kind"},
		{"propose", propose(`"action":{"amount":"5"}`), "cannot be evaluated"},
		{"propose", propose(`"action":{"amount":1,"amount":9}`), `duplicate member \"amount\"`},
		{"propose", propose(`"action":{"amount":1,"Amount":9}`), "letter case"},
		{"propose", propose("\"action\":{\"amount\":1,\"a\":\"\xff\"}"), "invalid UTF-8"},
		{"propose", propose(`"action":{"amount":1,"a":"` + strings.Repeat("x", 256<<10) + `"}`), "limit of 262144 bytes"},
		{"propose", propose(`"action":{"amount":1,"api_key":"hunter2"}`), "restricted_content"},
		{"propose", propose(`"action":{"amount":1},"presentation":{"a":"vault://hunter2"}`), "restricted_content"},
		{"propose", `{"kind":"refund","id":"vault://hunter2","action":{"amount":1}}`, "restricted_content"},
		{"cancel", `{"id":"x","reason":"vault://hunter2"}`, "restricted_content"},
		{"view", `{"id":"x","purpose":"vault://hunter2"}`, "restricted_content"},
	} {
		if got := w.raw("agent", c.verb, c.body); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s %.60s: got %s, want %s", c.verb, c.body, got, c.want)
		}
	}
	equal(t, "stored", len(w.listAll("ops", api.ListRequest{})), 0)
}

func TestAReplyGoesOnlyToItsCaller(t *testing.T) {
	w := start(t, setup{})
	victim, agent := w.as("ann"), w.as("agent")
	inbox := must(victim.Conn().SubscribeSync(victim.Caller().InboxPrefix() + ".x"))
	must(0, victim.Conn().Flush())
	must(0, agent.Conn().PublishRequest(agent.Caller().Subject("propose"), inbox.Subject, []byte(`{"kind":"charge","id":"bent","action":{}}`)))
	must(0, agent.Conn().Publish(agent.Caller().Subject("propose"), []byte(`{"kind":"charge","id":"unanswered","action":{}}`)))
	w.eventually("a command with no reply subject has run", func() bool { return len(w.listAll("ops", api.ListRequest{})) > 0 })
	refused(w, api.CodeNotFound, "ann", api.Get, ref("bent"))
	pending, _, _ := inbox.Pending()
	equal(t, "replies in another's inbox", pending, 0)
}

func TestAPolicyChangeBlocksOnlyItsOwnKind(t *testing.T) {
	w := start(t, setup{})
	blocked := func() int { return len(w.listAll("ops", api.ListRequest{Status: events.StatusBlocked, Limit: 7})) }
	for i := range 41 {
		w.propose("refund", strconv.Itoa(i), 4200)
	}
	equal(t, "blocked by another kind's change", w.apply("charge: {rules: [{then: review}]}", "charge: {rules: [{then: deny}]}", false).BlockCount, 0)
	w.approve("40", 1, "ann", "bob")
	w.settles("40", events.StatusCompleted)
	w.approve("0", 1, "ann")

	dry := w.apply("<= 2000", "<= 1000", true)
	equal(t, "the dry run", fmt.Sprint(dry.BlockCount, len(dry.Blocks), blocked()), "40 40 0")
	w.apply("<= 2000", "<= 1000", false)
	equal(t, "the waiting caller is told", w.settles("0", events.StatusBlocked).Blocked.Cause, events.CausePolicyReplaced)
	w.eventually("all are blocked", func() bool { return blocked() == 40 })
	refused(w, "blocked", "bob", api.Approve, act("0", 1))
	equal(t, "the votes stay", w.types("0"), "proposed approved authorization-denied")

	equal(t, "reopened", len(do(w, "ops", api.ReopenBlocked, api.ReopenBlockedRequest{}).Items), 40)
	equal(t, "pending again", len(w.listAll("ann", api.ListRequest{Decidable: true})), 40)
	w.approve("0", 2, "ann", "bob")
	w.settles("0", events.StatusCompleted)
	w.effects(2)
}

func TestAuthorityIsCheckedAgainAtDispatch(t *testing.T) {
	w := start(t, setup{})
	pause := api.PauseRequest{Pause: events.Pause{Kind: "refund"}}
	refused(w, api.CodeInvalid, "ops", api.Pause, api.PauseRequest{Pause: events.Pause{Kind: "refnud"}})
	refused(w, api.CodeForbidden, "agent", api.Pause, pause)
	do(w, "ops", api.Pause, pause)
	for id, voter := range map[string]string{"revoked": "bob", "disabled": "cy", "fine": "both"} {
		w.propose("refund", id, 4200)
		w.approve(id, 1, "ann", voter)
	}
	w.propose("charge", "unpaused", 1)
	w.approve("unpaused", 1, "ann")
	w.settles("unpaused", events.StatusCompleted)
	w.effects(1)

	do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "bob", Compromised: true})
	w.apply("conflicts: [customer-9]", "disabled: true", false)
	pause.Lift = true
	do(w, "ops", api.Pause, pause)
	equal(t, "who", w.settles("revoked", events.StatusBlocked).Blocked.Principal, "bob")
	equal(t, "who", w.settles("disabled", events.StatusBlocked).Blocked.Principal, "cy")
	w.settles("fine", events.StatusCompleted)
	w.Restart()
	refused(w, api.CodeNotFound, "bob", api.Get, ref("fine"))
	refused(w, api.CodeConflict, "ops", api.AddPrincipal, events.Principal{Name: "bob", Roles: []string{"reviewer"}})
	refused(w, "last_admin", "ops", api.RevokePrincipal, api.RevokeRequest{Name: "ops"})
	w.effects(2)
}

// flaky is an authority that the test can cut off.
type flaky struct {
	down   atomic.Bool
	failed atomic.Int32
}

func (*flaky) Principal(_ context.Context, _ events.Scope, name string) (events.Principal, error) {
	return events.Principal{Roles: map[string][]string{"agent": {"requester"}, "ops": {"operator"}}[name]}, nil
}

func (f *flaky) Authorize(context.Context, policy.Case) (policy.Grant, error) {
	if f.down.Load() {
		f.failed.Add(1)
		return policy.Grant{Allowed: true}, errors.New("down")
	}
	return policy.Grant{Allowed: true}, nil
}

func TestNothingIsDispatchedWithoutTheAuthority(t *testing.T) {
	authority := &flaky{}
	w := start(t, setup{host: func(o *host.Options) { o.Authority = authority }})
	do(w, "ops", api.Pause, api.PauseRequest{})
	w.propose("refund", "a", 5)
	authority.down.Store(true)
	do(w, "ops", api.Pause, api.PauseRequest{Lift: true})
	w.eventually("the worker has asked twice", func() bool { return authority.failed.Load() >= 2 })
	brief, cancel := context.WithTimeout(w.ctx, 300*time.Millisecond)
	defer cancel()
	if _, err := w.as("agent").Propose(brief, proposal("refund", "b", 5)); !errors.Is(err, client.ErrNoAnswer) {
		t.Errorf("a proposal with no authority: %v", err)
	}
	w.effects(0)
	authority.down.Store(false)
	equal(t, "attempts", w.settles("a", events.StatusCompleted).Attempts, 1)
}
