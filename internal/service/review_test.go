package service_test

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
)

func TestWhatWasApprovedIsWhatRuns(t *testing.T) {
	w := start(t, setup{})
	notices := must(w.as("audit").Conn().SubscribeSync("countersign.notice.acme.billing.outcome"))
	must(0, w.as("audit").Conn().Flush())
	const action = `{"z":9223372036854775807,"amount":4200.10,"to":"\u00e9 返金 <b>"}`
	request := api.ProposeRequest{Kind: "refund", ID: "r/1 *>", Action: []byte(action)}
	request.Correlation.Run = "run-7"
	op := do(w, "agent", api.Propose, request)
	equal(t, "effect ID", op.EffectID, events.EffectID("acme/billing", op.ID, 1))
	equal(t, "the reviewer's copy", string(do(w, "ann", api.Get, ref(op.ID)).Action), action)
	w.approve(op.ID, 1, "ann", "ann", "bob", "bob")
	op = w.settles(op.ID, events.StatusCompleted)
	sent, _ := w.bank.Refund(string(op.EffectID))
	equal(t, "the target's copy", string(sent), action)
	equal(t, "verified", op.Verified && op.Confirmed && op.Next == api.NextSkip && op.Correlation.Run == "run-7", true)

	equal(t, "a repeat", do(w, "agent", api.Propose, request).Revision, op.Revision)
	notice := string(must(notices.NextMsgWithContext(w.ctx)).Data)
	equal(t, "a content-free notice", strings.Contains(notice, op.Handle) && !strings.Contains(notice, "r/1") && !strings.Contains(notice, "4200."), true)
	equal(t, "get by handle", do(w, "audit", api.Get, api.Ref{Handle: op.Handle}).ID, op.ID)
	w.effects(1)
}

func TestIdentity(t *testing.T) {
	w := start(t, setup{})
	first := w.propose("refund", "a", 4200)
	_, err := w.as("agent").Propose(w.ctx, proposal("refund", "a", 4300))
	if refusal, _ := errors.AsType[*api.Error](err); refusal == nil || refusal.Existing == nil || string(refusal.Existing.Action) != string(amount(4200)) {
		t.Errorf("a conflict does not show the first action: %v", err)
	}
	const bare = `{"error":{"code":"conflict","message":"the id is taken"}}`
	equal(t, "another's id", w.raw("rival", "propose", `{"kind":"refund","id":"a","action":{"amount":4200}}`), bare)
	elsewhere := do(w, "acme/other/god", api.Propose, proposal("refund", "a", 4200))
	equal(t, "the id is free in another scope", elsewhere.EffectID != first.EffectID, true)

	for _, id := range []string{"", "mine", "yours"} {
		equal(t, "derived id", do(w, "agent", api.Propose, api.ProposeRequest{Kind: "tip", ID: id, Action: []byte(`{"order":"7","amount":5}`)}).ID, "tip/7")
	}
	w.settles("tip/7", events.StatusCompleted)
	w.effects(1)
}

func TestRacesHaveOneWinner(t *testing.T) {
	w := start(t, setup{})
	w.propose("refund", "c", 4200)
	reviewers := []string{"ann", "bob", "cy", "both"}
	equal(t, "claimants", together(4, func(i int) bool {
		_, err := client.Call(w.ctx, w.as(reviewers[i]), api.Claim, act("c", 0))
		return err == nil
	}), 1)

	ran := 0
	for i := range 30 {
		id := strconv.Itoa(i)
		w.propose("charge", id, 1)
		var cancelErr error
		together(2, func(side int) bool {
			if side == 0 {
				_, cancelErr = client.Call(w.ctx, w.as("agent"), api.Cancel, act(id, 0))
			} else {
				_, _ = w.as("ann").Approve(w.ctx, id, 1, "")
			}
			return true
		})
		want := events.StatusCanceled
		if cancelErr != nil {
			want, ran = events.StatusCompleted, ran+1
		}
		w.settles(id, want)
	}
	w.effects(ran)
}

func TestEditsAndTiers(t *testing.T) {
	w := start(t, setup{})
	edit := func(version, cents int) api.EditRequest {
		return api.EditRequest{ActRequest: act("e", version), Action: amount(cents)}
	}
	w.propose("refund", "e", 4200)
	w.approve("e", 1, "bob")
	refused(w, api.CodeDenied, "ann", api.Edit, edit(1, -1))
	refused(w, api.CodeInvalid, "ann", api.Edit, api.EditRequest{ActRequest: act("e", 1), Action: []byte(`{}`)})
	op := do(w, "ann", api.Edit, edit(1, 10))
	equal(t, "an edit lowers no tier and voids votes", fmt.Sprint(op.Tier, op.Quorum, op.Approvals, op.Version), "high2 0 2")
	equal(t, "the requester learns of it", w.propose("refund", "e", 4200).EditedBy, "ann")
	refused(w, "stale_version", "cy", api.Approve, act("e", 1))
	refused(w, "separation_of_duties", "ann", api.Approve, act("e", 2))
	equal(t, "an edit can raise the tier", do(w, "bob", api.Edit, edit(2, 2000000)).Tier, "top")
	refused(w, api.CodeNotFound, "cy", api.Approve, act("e", 3))
	w.approve("e", 3, "chief")
	sent, _ := w.bank.Refund(string(w.settles("e", events.StatusCompleted).EffectID))
	equal(t, "what ran", string(sent), string(amount(2000000)))

	asked := proposal("refund", "stricter", 5)
	asked.Tier = "high"
	equal(t, "a stricter tier", do(w, "agent", api.Propose, asked).Quorum, 2)
	asked = proposal("refund", "laxer", 4200)
	asked.Tier = "default"
	equal(t, "never a laxer one", do(w, "agent", api.Propose, asked).Tier, "high")
	do(w, "ann", api.Reject, act("laxer", 1))
	equal(t, "nor on reopening", do(w, "agent", api.Reopen, api.ReopenRequest{ActRequest: act("laxer", 1), Action: amount(5)}).Quorum, 2)

	do(w, "agent", api.Propose, api.ProposeRequest{Kind: "tip", Action: []byte(`{"order":"1","amount":500}`)})
	refused(w, "id_changed", "ann", api.Edit, api.EditRequest{ActRequest: act("tip/1", 1), Action: []byte(`{"order":"2","amount":5}`)})
	w.effects(1)
}

func TestWhoMayNotVote(t *testing.T) {
	w := start(t, setup{})
	request := proposal("refund", "v", 4200)
	request.Subjects = []string{"customer-9"}
	do(w, "both", api.Propose, request)
	refused(w, "self_approval", "both", api.Approve, act("v", 1))
	refused(w, "conflict_of_interest", "cy", api.Approve, act("v", 1))
	for name, want := range map[string]int{"both": 0, "cy": 0, "chief": 0, "ann": 1} {
		equal(t, name+"'s queue", len(w.listAll(name, api.ListRequest{Decidable: true})), want)
	}
	equal(t, "history", w.types("v"), "proposed")
}

func TestTimersSurviveARestart(t *testing.T) {
	w := start(t, setup{})
	w.propose("page", "p", 1)
	w.propose("flash", "f", 1)
	refused(w, api.CodeNotFound, "chief", api.Get, ref("p"))
	w.Restart()
	w.eventually("both timers fire", func() bool {
		return do(w, "ops", api.Get, ref("p")).Status == events.StatusEscalated && do(w, "ops", api.Get, ref("f")).Revision == 2
	})
	refused(w, "expired", "ann", api.Approve, act("f", 1))
	refused(w, "escalated", "ann", api.Approve, act("p", 1))
	w.approve("p", 1, "chief")
	w.settles("p", events.StatusCompleted)
	w.effects(1)
}

func TestABudgetHoldsUnderRacesAndRepeats(t *testing.T) {
	w := start(t, setup{})
	together(60, func(i int) bool {
		_, err := w.as("agent").Propose(w.ctx, api.ProposeRequest{Kind: "tip", Action: fmt.Appendf(nil, `{"order":"%d","amount":10}`, i%20)})
		return err == nil
	})
	w.eventually("the allowed tips have run", func() bool { return len(w.listAll("ops", api.ListRequest{Status: events.StatusCompleted})) >= 10 })
	equal(t, "sent to review", len(w.listAll("ops", api.ListRequest{Status: events.StatusPending})), 10)
	w.effects(10)
}

func TestAStalledTargetHoldsUpNothingElse(t *testing.T) {
	const waiting = 5000
	release := make(chan struct{})
	w := start(t, setup{hold: func(r *http.Request) {
		if r.ContentLength == int64(len(amount(1111))) {
			<-release
		}
	}})
	defer close(release)
	w.WriteConfig(strings.Replace(w.text, "timeout: 20s", "timeout: 5m", 1))
	w.Restart()
	together(50, func(caller int) bool {
		for i := range waiting / 50 {
			must(w.as("agent").Propose(w.ctx, proposal("refund", fmt.Sprint(caller, "-", i), 1111)))
		}
		return true
	})
	w.propose("charge", "quick", 1)
	w.approve("quick", 1, "ann")
	w.settles("quick", events.StatusCompleted)
	equal(t, "a page of those that wait", len(do(w, "ops", api.List, api.ListRequest{Status: events.StatusApproved}).Operations), api.DefaultLimit)
	equal(t, "finished while the target stalls", strings.Join(w.listAll("ops", api.ListRequest{Status: events.StatusCompleted}), " "), "quick")
	do(w, "ops", api.Pause, api.PauseRequest{})
}

func TestALongHistoryIsPaged(t *testing.T) {
	w := start(t, setup{})
	w.propose("refund", "big", 4200)
	for version := 1; version <= 5; version++ {
		action := fmt.Appendf(nil, `{"amount":%d,"note":"%s"}`, version, strings.Repeat("x", 250<<10))
		do(w, "ann", api.Edit, api.EditRequest{ActRequest: act("big", version), Action: action})
	}
	seen := 0
	for more := true; more; {
		page := do(w, "audit", api.Export, api.HistoryRequest{Ref: ref("big"), After: seen})
		seen, more = seen+len(page.Events), page.More
	}
	equal(t, "events", seen, 6)
}
