package service_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
)

const token = "first-token-0123456789"

// pay is what a caller does when it is told to run.
func (w *world) pay(ctx context.Context, a client.Attempt) (events.Result, error) {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, w.bank.URL+"/refunds", bytes.NewReader(a.Action)))
	request.Header.Set("Idempotency-Key", string(a.EffectID))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return events.Result{}, err
	}
	return events.Result{ExternalID: "re_1"}, response.Body.Close()
}

// resume is an obedient caller: it pays exactly when begin says run.
func (w *world) resume(c *client.Client, id, token string) (api.Next, error) {
	request := api.BeginRequest{ProposeRequest: api.ProposeRequest{ID: id, ResumeToken: token}, Nonce: rand.Text()}
	step, err := client.Call(w.ctx, c, api.Begin, request)
	if step.Next == api.NextRun {
		must(w.pay(w.ctx, client.Attempt{Action: step.Action, EffectID: step.EffectID}))
		_, err = client.Call(w.ctx, c, api.Finish, finishing(id, request.Nonce, events.Succeeded))
	}
	return step.Next, err
}

func beginning(kind, id string, lease time.Duration) api.BeginRequest {
	return api.BeginRequest{ProposeRequest: proposal(kind, id, 1), Nonce: rand.Text(), Lease: events.Duration(lease)}
}

func finishing(id, nonce string, outcome events.OutcomeKind) api.FinishRequest {
	return api.FinishRequest{Ref: ref(id), Nonce: nonce, Result: events.Result{Outcome: outcome}}
}

func (w *world) proposeBound(id string) {
	do(w, "agent", api.Propose, api.ProposeRequest{Kind: "deploy", ID: id, Action: []byte(`{"prod":1}`), ResumeToken: token})
}

func TestUnauthorizedResumesReachNoTarget(t *testing.T) {
	w := start(t, setup{})
	gets := func(what, name, id, token, want string) {
		t.Helper()
		next, err := w.resume(w.as(name), id, token)
		equal(t, what, string(next)+api.CodeOf(err), want)
	}
	w.proposeBound("d")
	gets("before approval", "runner", "d", token, "wait")
	refused(w, api.CodeNotFound, "agent", api.Approve, act("d", 1))
	refused(w, api.CodeNotFound, "agent", api.Claim, act("d", 1))
	if c, err := client.Connect(w.NATS, must(client.NewCredentials(w.as("ann").Caller().Scope, "ann"))); err == nil {
		c.Close()
		t.Error("an unauthenticated reviewer connected")
	}
	const fresh = "second-token-0123456789"
	edit := api.EditRequest{ActRequest: act("d", 1), Action: []byte(`{"prod":2}`), ResumeToken: token}
	refused(w, "token_required", "ann", api.Edit, edit)
	edit.ResumeToken = fresh
	do(w, "ann", api.Edit, edit)
	w.approve("d", 2, "both")
	gets("by a reviewer", "bob", "d", fresh, api.CodeNotFound)
	gets("by its approver", "both", "d", fresh, "separation_of_duties")
	gets("from another project", "acme/other/god", "d", fresh, api.CodeNotFound)
	gets("with a stale token", "runner", "d", token, api.CodeNotFound)
	gets("with no token", "runner", "d", "", api.CodeNotFound)
	do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "runner"})
	gets("by a principal that is gone", "runner", "d", fresh, api.CodeNotFound)

	for i, loseAuthority := range []func(){
		func() { do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "cy"}) },
		func() { w.apply("has(action.prod)", "has(action.prod) && true", false) },
		func() {
			w.text = strings.Replace(w.text, "deploy: {lag", "ship: {lag", 1)
			w.apply("deploy:\n", "ship:\n", false)
		},
	} {
		id := strconv.Itoa(i)
		w.proposeBound(id)
		w.approve(id, 1, []string{"cy", "ann", "ann"}[i])
		loseAuthority()
		gets("after the loss of authority", "agent", id, token, "stop")
		equal(t, "history", w.types(id), "proposed approved authorization-denied")
	}
	w.effects(0)

	w.text = strings.Replace(w.text, "ship: {lag", "deploy: {lag", 1)
	w.apply("ship:\n", "deploy:\n", false)
	w.proposeBound("good")
	w.approve("good", 1, "ann")
	w.Restart()
	gets("authorized", "agent", "good", token, "run")
	gets("its duplicate", "agent", "good", token, "skip")
	w.effects(1)
	equal(t, "the token is stored", strings.Contains(w.raw("audit", "export", `{"id":"good"}`), token), false)
}

func TestAHarnessReplaysItsWholeScript(t *testing.T) {
	w := start(t, setup{})
	for range 3 {
		equal(t, "steps done", together(20, func(i int) bool {
			op, err := w.as("agent").Do(w.ctx, beginning("deploy", strconv.Itoa(i%5), 0), w.pay)
			return err == nil && op.Receipt.ExternalID == "re_1"
		}), 20)
	}
	w.effects(5)
	equal(t, "verified", w.settles("0", events.StatusCompleted).Verified, true)
	must(w.as("agent").Do(w.ctx, beginning("mail", "m", 0), w.pay))
	equal(t, "verified on the caller's word", w.settles("m", events.StatusCompleted).Verified, false)
}

func TestALostReplyStrandsNothing(t *testing.T) {
	w := start(t, setup{})
	request := beginning("deploy", "l", 0)
	first, again := do(w, "agent", api.Begin, request), do(w, "agent", api.Begin, request)
	equal(t, "both say run, on one intent", fmt.Sprint(first.Next, " ", again.Next, " ", w.types("l")), "run run proposed intent")
	equal(t, "another nonce", do(w, "agent", api.Begin, beginning("deploy", "l", 0)).Next, api.NextWait)
	equal(t, "another principal", do(w, "runner", api.Begin, request).Next, api.NextWait)
	refused(w, api.CodeNotFound, "runner", api.Finish, finishing("l", request.Nonce, events.Succeeded))
	wrong := finishing("l", request.Nonce, events.Succeeded)
	wrong.EffectID = events.Sum(nil)
	refused(w, "receipt_mismatch", "agent", api.Finish, wrong)

	do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "agent"})
	do(w, "ops", api.Hold, api.HoldRequest{ReasonRequest: why("l")})
	do(w, "ops", api.Pause, api.PauseRequest{})
	refused(w, api.CodeNotFound, "agent", api.Begin, request)
	w.raw("agent", "finish", `{"id":"l","nonce":"`+request.Nonce+`","outcome":"succeeded","fields":{"a":1,"a":2}}`)
	receipt := do(w, "ops", api.Get, ref("l")).Receipt
	equal(t, "the outcome, without its malformed fields", fmt.Sprint(receipt.Outcome, " ", receipt.Dropped), "succeeded true")
}

func TestDoSaysHowFarItGot(t *testing.T) {
	w := start(t, setup{})
	for id, c := range map[string]struct {
		run   func(client.Attempt) error
		calls int
		want  error
	}{
		"plain error": {func(client.Attempt) error { return errors.New("boom") }, 1, client.ErrUnknownOutcome},
		"panic":       {func(client.Attempt) error { panic("boom") }, 1, client.ErrUnknownOutcome},
		"refused":     {func(client.Attempt) error { return client.ErrRefused }, 1, client.ErrStopped},
		"not sent":    {func(a client.Attempt) error { return map[int]error{1: client.ErrNotSent}[a.Number] }, 2, nil},
	} {
		calls := 0
		for range 2 {
			_, err := w.as("agent").Do(w.ctx, beginning("mail", id, 0), func(_ context.Context, a client.Attempt) (events.Result, error) {
				calls++
				return events.Result{}, c.run(a)
			})
			equal(t, id, errors.Is(err, c.want), true)
		}
		equal(t, id+": calls", calls, c.calls)
		equal(t, id+": error text is stored", strings.Contains(w.raw("audit", "export", `{"id":"`+id+`"}`), "boom"), false)
	}
	must(w.as("agent").Do(w.ctx, beginning("mail", "long", 3*time.Second), func(ctx context.Context, _ client.Attempt) (events.Result, error) {
		w.eventually("the first lease is outlived", func() bool { return strings.Count(w.types("long"), "renewed") >= 4 })
		return events.Result{}, ctx.Err()
	}))
}

func TestDoubtsEndByAVerifierOrAPerson(t *testing.T) {
	w := start(t, setup{})
	lookup := func(id string) events.Answer { return do(w, "ops", api.Lookup, api.LookupRequest{ID: id}).Answer }
	word := func(id string, happened bool) api.ResolveRequest {
		return api.ResolveRequest{ActRequest: api.ActRequest{Ref: ref(id), Reason: "looked"}, Happened: &happened, Evidence: "ticket 1"}
	}
	crashed := do(w, "agent", api.Begin, beginning("deploy", "paid", 3*time.Second))
	must(w.pay(w.ctx, client.Attempt{Action: crashed.Action, EffectID: crashed.EffectID}))
	unpaid := do(w, "both", api.Begin, beginning("deploy", "unpaid", 3*time.Second))
	do(w, "agent", api.Begin, beginning("mail", "blind", 3*time.Second))
	equal(t, "verified after the crash", w.settles("paid", events.StatusCompleted).Verified, true)
	equal(t, "with no verifier", w.settles("blind", events.StatusResuming).Next, api.NextVerify)
	equal(t, "absent", must(w.as("ops").Await(w.ctx, "unpaid")).Verdict.Answer, events.Absent)
	equal(t, "unknowns, oldest first", strings.Join(w.listAll("ops", api.ListRequest{Unknown: true}), " "), "unpaid blind")
	equal(t, "lookups", fmt.Sprint(lookup("paid"), " ", lookup("unpaid"), " ", lookup("never")), "present unknown absent")
	equal(t, "by effect ID", do(w, "ops", api.Lookup, api.LookupRequest{EffectID: crashed.EffectID}).Answer, events.Present)

	refused(w, "unsettled", "ops", api.Delete, why("blind"))
	op := do(w, "ops", api.Resolve, word("blind", true))
	equal(t, "attested, not verified", fmt.Sprint(op.Status, " ", op.Attested, " ", op.Verified), "completed happened false")
	refused(w, "separation_of_duties", "both", api.Resolve, word("unpaid", false))
	do(w, "ops", api.Resolve, word("unpaid", false))
	equal(t, "after did not", lookup("unpaid"), events.Absent)

	// The operator was wrong. The check before the next version finds that out.
	must(w.pay(w.ctx, client.Attempt{Action: unpaid.Action, EffectID: unpaid.EffectID}))
	do(w, "ops", api.Reopen, api.ReopenRequest{ActRequest: act("unpaid", 1)})
	op, err := w.as("both").Do(w.ctx, beginning("deploy", "unpaid", 0), w.pay)
	equal(t, "stopped", errors.Is(err, client.ErrUnknownOutcome) && op.Blocked.Cause == events.CauseAlreadyHappened && op.Contradicted, true)
	equal(t, "the effect ID to look for", op.EffectID, unpaid.EffectID)
	equal(t, "after the check", lookup("unpaid"), events.Present)
	refused(w, "not_reopenable", "ops", api.Reopen, api.ReopenRequest{ActRequest: act("unpaid", 2)})
	w.effects(2)
}

func TestACompensationRunsOnceAfterASuccess(t *testing.T) {
	w := start(t, setup{})
	undo := api.CompensateRequest{Ref: ref("r")}
	w.propose("refund", "r", 4200)
	refused(w, "not_succeeded", "ops", api.Compensate, undo)
	refused(w, api.CodeInvalid, "agent", api.Propose, proposal("charge", "compensate/r", 1))
	w.approve("r", 1, "ann", "bob")
	done := w.settles("r", events.StatusCompleted)
	op := do(w, "ops", api.Compensate, undo)
	equal(t, "its own review, linked", fmt.Sprint(op.Status, " ", op.Compensates), "pending r")
	equal(t, "built from the ledger", strings.Contains(string(op.Action), string(done.EffectID)), true)
	w.approve(op.ID, 1, "ann")
	must(w.as("ops").Await(w.ctx, op.ID))
	equal(t, "a second one", do(w, "sam", api.Compensate, undo).Status, events.StatusCompleted)
	w.effects(2)
}

func TestImportedWorkIsNotDoneAgain(t *testing.T) {
	w := start(t, setup{})
	key := []byte("0123456789abcdef")
	line := func(scope, id string) jsontext.Value {
		body := fmt.Appendf(nil, `{"scope":%q,"kind":"refund","id":%q,"action_digest":%q,"result":{"n":1},"time":"2026-01-02T03:04:05Z"}`,
			scope, id, must(events.DigestJSON(amount(4200))))
		mac := hmac.New(sha256.New, key)
		mac.Write(must(events.Canonical(body)))
		return fmt.Appendf(nil, `{"hmac":"%x",%s`, mac.Sum(nil), body[1:])
	}
	w.propose("refund", "open", 4200)
	w.propose("refund", "canceled", 4200)
	do(w, "agent", api.Cancel, act("canceled", 1))
	request := api.ImportRequest{Key: key, Lines: []jsontext.Value{
		line("acme/billing", "old"), line("acme/billing", "open"), line("acme/other", "far"),
		bytes.Replace(line("acme/billing", "real"), []byte("real"), []byte("fake"), 1), line("acme/billing", "canceled"),
	}}
	refused(w, api.CodeForbidden, "agent", api.Import, request)
	for _, want := range []string{"3 1 0 4", "0 1 3 4"} {
		r := do(w, "ops", api.Import, request)
		equal(t, "imported, foreign, finished and the refused line", fmt.Sprint(r.Imported, r.Foreign, r.Finished, r.Refused[0].Line), want)
	}
	for _, id := range []string{"old", "open", "canceled"} {
		op := w.propose("refund", id, 4200)
		equal(t, id, fmt.Sprint(op.Next, " ", op.Imported, " ", op.Verified, " ", op.Receipt.Fields), `skip hmac-sha256 false {"n":1}`)
	}
	refused(w, api.CodeConflict, "agent", api.Propose, proposal("refund", "old", 1))
	w.effects(0)
}
