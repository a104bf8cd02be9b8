package service_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
)

func TestVerbsThatNameNoOperationNeedTheirRole(t *testing.T) {
	w := start(t, setup{lifecycle: "run_audit: true"})
	for _, verb := range []string{
		"propose", "principals", "principal-add", "principal-revoke", "apply", "pause", "hold-source", "erase", "import",
		"reopen-blocked", "recovery-status", "recovery-confirm", "recovery-end", "run-mark",
	} {
		if reply := w.raw("ann", verb, `{}`); !strings.Contains(reply, `"code":"forbidden"`) {
			t.Errorf("%s by a reviewer: %s", verb, reply)
		}
	}
	do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "ann"})
	refused(w, api.CodeForbidden, "ann", api.Describe, struct{}{})
	equal(t, "revoked again", do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "ann"}).Changed, false)
	refused(w, "no_recovery", "ops", api.RecoveryConfirm, struct{}{})
	refused(w, "no_recovery", "ops", api.RecoveryEnd, struct{}{})
}

func TestWhoMayEscalate(t *testing.T) {
	w := start(t, setup{})
	for _, id := range []string{"a", "b"} {
		do(w, "rival", api.Propose, proposal("charge", id, 1))
	}
	refused(w, api.CodeNotFound, "rival", api.Escalate, act("a", 1))
	for id, name := range map[string]string{"a": "ann", "b": "sam"} {
		equal(t, "by "+name, do(w, name, api.Escalate, act(id, 1)).Status, events.StatusEscalated)
	}
	w.apply("rival:  {roles: [requester]}", "rival: {roles: [requester, reviewer]}", false)
	do(w, "rival", api.Propose, proposal("charge", "own", 1))
	refused(w, "self_approval", "rival", api.Escalate, act("own", 1))
}

func TestOnlyTheRequesterChangesWhatIsAskedForAgain(t *testing.T) {
	w := start(t, setup{})
	w.propose("charge", "c", 1)
	do(w, "agent", api.Cancel, act("c", 1))
	digest := events.Sum(nil)
	for _, change := range []api.ReopenRequest{
		{Action: amount(2)},
		{Grounds: events.Grounds{Presentation: []byte(`"safe"`)}},
		{Grounds: events.Grounds{Evidence: []events.Pin{{ID: "e", Digest: digest}}}},
		{Grounds: events.Grounds{Source: events.SourceReceipt{ID: "s", Digest: digest}}},
	} {
		change.ActRequest = act("c", 1)
		refused(w, api.CodeInvalid, "ops", api.Reopen, change)
	}
	equal(t, "history", w.types("c"), "proposed canceled")
}

func TestABulkReopeningKeepsToItsKindAndItsCaller(t *testing.T) {
	w := start(t, setup{})
	for id, p := range map[string][2]string{"own": {"agent", "refund"}, "foreign": {"rival", "refund"}, "other kind": {"agent", "charge"}} {
		do(w, p[0], api.Propose, proposal(p[1], id, 4200))
	}
	w.apply("<= 2000", "<= 1000", false)
	w.apply("charge: {rules: [{then: review}]}", "charge: {rules: [{then: review, tier: high}]}", false)
	w.eventually("all are blocked", func() bool { return len(w.listAll("ops", api.ListRequest{Status: events.StatusBlocked})) == 3 })
	items := do(w, "agent", api.ReopenBlocked, api.ReopenBlockedRequest{Kind: "refund"}).Items
	if len(items) != 1 || items[0].ID != "own" || items[0].Status != events.StatusPending {
		t.Errorf("reopened %+v", items)
	}
}

func TestADeletedOperationIsGoneForEveryVerbButTheKeepers(t *testing.T) {
	w := start(t, setup{})
	w.propose("refund", "r", 1)
	w.settles("r", events.StatusCompleted)
	equal(t, "its requester's lookup", do(w, "agent", api.Lookup, api.LookupRequest{ID: "r"}).Receipt.Status, http.StatusCreated)
	do(w, "ops", api.Delete, why("r"))
	refused(w, api.CodeNotFound, "agent", api.Cancel, act("r", 1))
	refused(w, api.CodeNotFound, "ops", api.Verify, ref("r"))
	refused(w, api.CodeNotFound, "ops", api.Compensate, api.CompensateRequest{Ref: ref("r")})
	refused(w, api.CodeNotFound, "agent", api.Lookup, api.LookupRequest{ID: "r"})
	found := do(w, "ops", api.Lookup, api.LookupRequest{ID: "r"})
	equal(t, "a lookup, without the receipt", fmt.Sprint(found.Answer, found.Receipt.Status), "present0")
}

func TestALateOutcomeBringsADeletedOperationBackInSight(t *testing.T) {
	w := start(t, setup{})
	request := beginning("mail", "m", 3*time.Second)
	do(w, "agent", api.Begin, request)
	w.settles("m", events.StatusResuming)
	do(w, "ops", api.Resolve, api.ResolveRequest{ActRequest: api.ActRequest{Ref: ref("m"), Reason: "looked"}, Happened: new(false), Evidence: "none"})
	do(w, "ops", api.Delete, why("m"))
	do(w, "agent", api.Finish, finishing("m", request.Nonce, events.Succeeded))
	equal(t, "contradicted", do(w, "ops", api.Get, ref("m")).Contradicted, true)
}

func TestAHoldOutlastsRetention(t *testing.T) {
	w := start(t, setup{})
	exported := func(id string) bool {
		_, err := client.Call(w.ctx, w.as("audit"), api.Export, api.HistoryRequest{Ref: ref(id)})
		return err == nil
	}
	for _, id := range []string{"held", "sued", "free"} {
		do(w, "agent", api.Propose, api.ProposeRequest{Kind: "flash", ID: id, Action: amount(1), Subjects: []string{id}})
		do(w, "ops", api.Delete, why(id))
	}
	do(w, "ops", api.Hold, api.HoldRequest{ReasonRequest: why("held")})
	do(w, "ops", api.HoldSource, api.HoldSourceRequest{Origin: api.Origin{Subject: "sued"}})
	w.eventually("retention ends", func() bool { return !exported("free") })
	equal(t, "what is held is still exported", exported("held"), true)
	refused(w, "legal_hold", "ops", api.Purge, ref("sued"))
}

func TestAnErasureOnlyHidesUnlessTheRuleSaysPurge(t *testing.T) {
	w := start(t, setup{})
	do(w, "agent", api.Propose, api.ProposeRequest{Kind: "charge", ID: "c", Action: amount(1), Subjects: []string{"customer-1"}})
	do(w, "ops", api.Erase, api.EraseRequest{Origin: api.Origin{Subject: "customer-1"}})
	equal(t, "history", w.types("c"), "proposed tombstoned")
}

func TestAWaitThatTimesOutSaysHowThingsStand(t *testing.T) {
	w := start(t, setup{})
	w.propose("charge", "c", 1)
	op := do(w, "agent", api.Await, api.AwaitRequest{Ref: ref("c"), Timeout: events.Duration(20 * time.Millisecond)})
	equal(t, "status and settled", fmt.Sprint(op.Status, " ", op.Settled), "pending false")
}

func TestARepeatSpendsNoBudget(t *testing.T) {
	w := start(t, setup{})
	tip := func(order, cents int) api.Operation {
		return do(w, "agent", api.Propose, api.ProposeRequest{Kind: "tip", Action: fmt.Appendf(nil, `{"order":"%d","amount":%d}`, order, cents)})
	}
	w.settles(tip(1, 40).ID, events.StatusCompleted)
	w.Restart() // The cache no longer knows that it is a repeat.
	tip(1, 40)
	equal(t, "what does not fit", tip(2, 61).Status, events.StatusPending)
	equal(t, "what still fits", tip(3, 60).Quorum, 0)
}
