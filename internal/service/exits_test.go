package service_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

func TestAnotherRequesterTakesOverFromARevokedOne(t *testing.T) {
	w := start(t, setup{})
	do(w, "rival", api.Propose, proposal("charge", "orphan", 1))
	w.propose("charge", "own", 1)
	do(w, "agent", api.Cancel, act("own", 1))
	op := do(w, "ops", api.Reopen, api.ReopenRequest{ActRequest: act("own", 1), Requester: "rival"})
	equal(t, "a requester in good standing", op.Requester, "agent")

	do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "rival"})
	must(w.as("ops").Await(w.ctx, "orphan"))
	for _, heir := range []string{"", "ann", "nobody"} {
		refused(w, api.CodeDenied, "ops", api.Reopen, api.ReopenRequest{ActRequest: act("orphan", 1), Requester: heir})
	}
	do(w, "ops", api.ReopenBlocked, api.ReopenBlockedRequest{Requester: "agent"})
	w.approve("orphan", 2, "ann")
	equal(t, "the heir", w.settles("orphan", events.StatusCompleted).Requester, "agent")
	w.effects(1)
}

func TestAProjectKeepsAnAdminWhoCanSignIn(t *testing.T) {
	w := start(t, setup{})
	w.apply("sam:    {roles: [operator]}", "sam: {roles: [operator]}\n          keyless: {roles: [admin]}", false)
	refused(w, "last_admin", "ops", api.RevokePrincipal, api.RevokeRequest{Name: "ops"})
}

func TestAddingAPrincipalAgainChangesNothing(t *testing.T) {
	w := start(t, setup{})
	for _, p := range do(w, "ops", api.Principals, struct{}{}).Principals {
		if p.Name == "cy" {
			again := events.Principal{Name: p.Name, Key: p.Key, Roles: p.Roles}
			equal(t, "changed", do(w, "ops", api.AddPrincipal, again).Changed, false)
			again.Roles = []string{"admin"}
			refused(w, api.CodeConflict, "ops", api.AddPrincipal, again)
			return
		}
	}
	t.Error("cy is not listed")
}

func TestAMalformedDetailDoesNotCostItsOutcome(t *testing.T) {
	w := start(t, setup{})
	for i, c := range []struct{ detail, want string }{
		{`"external_id":12345`, `{"outcome":"succeeded","external_id":"12345"}`},
		{`"status":"200","url":"/1"`, `{"outcome":"succeeded","url":"/1","dropped":true}`},
		{`"colour":"red"`, `{"outcome":"succeeded","dropped":true}`},
		{`"fields":"` + strings.Repeat("x", api.MaxRequest) + `"`, `{"outcome":"succeeded","dropped":true}`},
	} {
		request := beginning("mail", fmt.Sprint(i), 0)
		do(w, "agent", api.Begin, request)
		reply := w.raw("agent", "finish", fmt.Sprintf(`{"id":"%d","nonce":%q,"outcome":"succeeded",%s}`, i, request.Nonce, c.detail))
		if !strings.Contains(reply, `"receipt":`+c.want) {
			t.Errorf("%.40s: got %s", c.detail, reply)
		}
	}
}

func TestLookupAnswersForTheVersionThatItIsAskedAbout(t *testing.T) {
	w := start(t, setup{})
	request := beginning("mail", "twice", 0)
	failed := do(w, "agent", api.Begin, request)
	do(w, "agent", api.Finish, api.FinishRequest{Ref: ref("twice"), Nonce: request.Nonce, Result: events.Result{Outcome: events.FailedAfterSend}})
	do(w, "agent", api.Reopen, api.ReopenRequest{ActRequest: act("twice", 1)})
	done := must(w.as("agent").Do(w.ctx, beginning("mail", "twice", 0), w.pay))
	for effectID, want := range map[events.Digest]events.Answer{failed.EffectID: events.Absent, done.EffectID: events.Present} {
		equal(t, string(effectID), do(w, "ops", api.Lookup, api.LookupRequest{EffectID: effectID}).Answer, want)
	}
}

func TestAnEditCanLeaveATierThatNoRuleNames(t *testing.T) {
	w := start(t, setup{})
	request := proposal("refund", "r", 1)
	request.Tier = "urgent"
	do(w, "agent", api.Propose, request)
	equal(t, "tier", do(w, "ann", api.Edit, api.EditRequest{ActRequest: act("r", 1), Action: amount(2_000_000)}).Tier, "top")
}

func TestARepeatFindsItsReceiptUnderATighterSchema(t *testing.T) {
	w := start(t, setup{})
	request := api.ProposeRequest{Kind: "tip", Action: []byte(`{"order":"1","amount":1}`)}
	w.settles(do(w, "agent", api.Propose, request).ID, events.StatusCompleted)
	w.apply(`id: "tip/{action.order}"`, `id: "tip/{action.order}"`+"\n              schema: {required: [currency]}", false)
	equal(t, "the repeat", do(w, "agent", api.Propose, request).Next, api.NextSkip)
	request.Action = []byte(`{"order":"2","amount":1}`)
	refused(w, api.CodeInvalid, "agent", api.Propose, request)
	w.effects(1)
}

func TestACursorNamesNobodysOperation(t *testing.T) {
	w := start(t, setup{})
	w.propose("charge", "first", 1)
	foreign := do(w, "rival", api.Propose, proposal("charge", "foreign", 1))
	w.propose("charge", "last", 1)
	cursor := do(w, "agent", api.List, api.ListRequest{Limit: 1}).Cursor
	if plain := must(base64.RawURLEncoding.DecodeString(cursor)); cursor == "" || strings.Contains(string(plain), foreign.Handle) {
		t.Errorf("the cursor is %q", plain)
	}
}

func TestAWaitEndsWithItsCallersRole(t *testing.T) {
	w := start(t, setup{})
	do(w, "rival", api.Propose, proposal("charge", "c", 1))
	rival := w.as("rival")
	replies := must(rival.Conn().SubscribeSync(rival.Conn().NewInbox()))
	equal(t, "sent", rival.Conn().PublishRequest(rival.Caller().Subject("await"), replies.Subject, []byte(`{"id":"c","timeout":"1m"}`)), nil)
	do(w, "rival", api.Get, ref("c"))
	w.apply("rival:  {roles: [requester]}", "rival: {roles: [executor]}", false)
	if reply := string(must(replies.NextMsgWithContext(w.ctx)).Data); !strings.Contains(reply, api.CodeNotFound) {
		t.Errorf("the wait ended with %s", reply)
	}
}
