package service_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/policy"
)

// unattended has no worker or reconciler, so whatever stops an operation is the command's own check.
var unattended = setup{host: func(o *host.Options) { o.Roles = []host.Role{host.Service, host.Projector} }}

func (w *world) proposeProd(name, id string) {
	do(w, name, api.Propose, api.ProposeRequest{Kind: "deploy", ID: id, Action: []byte(`{"prod":1}`)})
}

func resuming(id string) api.BeginRequest {
	request := beginning("", id, 0)
	request.Action = nil
	return request
}

func TestACommandItselfBlocksWhatHasLostItsAuthority(t *testing.T) {
	w := start(t, unattended)
	w.proposeProd("agent", "begun")
	w.approve("begun", 1, "cy")
	w.propose("refund", "voted", 4200)
	w.approve("voted", 1, "cy")
	do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "cy"})

	equal(t, "begin", do(w, "agent", api.Begin, resuming("begun")).Next, api.NextStop)
	refused(w, "blocked", "ann", api.Approve, act("voted", 1))
	for _, id := range []string{"begun", "voted"} {
		equal(t, id, w.types(id), "proposed approved authorization-denied")
	}
}

// fickle is an authority whose consent runs out.
type fickle struct{ left atomic.Int32 }

func (*fickle) Principal(context.Context, events.Scope, string) (events.Principal, error) {
	return events.Principal{Roles: []string{policy.RoleRequester, policy.RoleExecutor}}, nil
}

func (f *fickle) Authorize(context.Context, policy.Case) (policy.Grant, error) {
	return policy.Grant{Allowed: f.left.Add(-1) >= 0, Delegation: "vault://the-credential"}, nil
}

func TestAuthorityThatGoesWhileTheIntentIsStoredStopsBegin(t *testing.T) {
	authority := &fickle{}
	w := start(t, setup{host: func(o *host.Options) {
		unattended.host(o)
		o.Authority = authority
	}})
	authority.left.Store(2) // For the proposal and the intent.
	step := do(w, "agent", api.Begin, beginning("mail", "m", 0))
	equal(t, "next, outcome and class", fmt.Sprint(step.Next, " ", step.Outcome, " ", step.Receipt.Class), "wait failed_before_send "+events.ClassAuthorityGone)
	equal(t, "the credential is stored", strings.Contains(w.raw("agent", "history", `{"id":"m"}`), "the-credential"), false)
}

func TestAPauseHoldsBackBegin(t *testing.T) {
	w := start(t, unattended)
	for i, pause := range []events.Pause{{}, {Kind: "mail"}, {Requester: "agent"}, {Kind: "mail", Requester: "agent"}} {
		id, request := fmt.Sprint(i), api.PauseRequest{Pause: pause}
		equal(t, "paused, and again", fmt.Sprint(do(w, "ops", api.Pause, request).Changed, do(w, "ops", api.Pause, request).Changed), "true false")
		equal(t, "while paused", fmt.Sprint(do(w, "agent", api.Begin, beginning("mail", id, 0)).Next, " ", w.types(id)), "wait proposed")
		request.Lift = true
		do(w, "ops", api.Pause, request)
		equal(t, "afterwards", do(w, "agent", api.Begin, beginning("mail", id, 0)).Next, api.NextRun)
	}
	refused(w, api.CodeInvalid, "ops", api.Pause, api.PauseRequest{Pause: events.Pause{Requester: "nobody"}})
}

// The caller may have made the call already, so the attempt must stay open for its outcome.
func TestARepeatedBeginSaysRunOnlyWhileAllStillHolds(t *testing.T) {
	w := start(t, unattended)
	pause := func(lift bool) { do(w, "ops", api.Pause, api.PauseRequest{Lift: lift}) }
	for id, change := range map[string]func(api.BeginRequest, api.Step){
		"paused":  func(api.BeginRequest, api.Step) { pause(false) },
		"revoked": func(api.BeginRequest, api.Step) { do(w, "ops", api.RevokePrincipal, api.RevokeRequest{Name: "cy"}) },
		"finished": func(r api.BeginRequest, _ api.Step) {
			do(w, "runner", api.Finish, finishing(r.ID, r.Nonce, events.UnknownOutcome))
		},
		"lapsed": func(_ api.BeginRequest, step api.Step) {
			w.eventually("the lease lapses", func() bool { return time.Now().After(step.LeaseUntil) })
		},
	} {
		request, voter := resuming(id), "ann"
		switch id {
		case "revoked":
			voter = "cy"
		case "lapsed":
			request.Lease = events.Duration(3 * time.Second)
		}
		w.proposeProd("agent", id)
		w.approve(id, 1, voter)
		first := do(w, "runner", api.Begin, request)
		change(request, first)
		again := do(w, "runner", api.Begin, request)
		if first.Next != api.NextRun || again.Next == api.NextRun || again.Attempts != 1 || again.Outcome == events.FailedBeforeSend {
			t.Errorf("%s: %s, then %s with %d attempts and outcome %q", id, first.Next, again.Next, again.Attempts, again.Outcome)
		}
		pause(true)
	}
}

func TestBeginAndRenewAreForTheAttemptsOwnExecutor(t *testing.T) {
	w := start(t, unattended)
	refused(w, api.CodeNotFound, "rival", api.Begin, beginning("mail", "by a requester", 0))
	refused(w, api.CodeNotFound, "runner", api.Begin, beginning("mail", "by an executor", 0))
	equal(t, "what they proposed", len(w.listAll("ops", api.ListRequest{})), 0)
	for _, lease := range []time.Duration{api.MinLease / 2, 2 * api.MaxLease} {
		refused(w, api.CodeInvalid, "agent", api.Begin, beginning("mail", "m", lease))
	}
	refused(w, api.CodeInvalid, "agent", api.Begin, api.BeginRequest{ProposeRequest: proposal("mail", "m", 1)})

	request := beginning("deploy", "d", 0)
	do(w, "agent", api.Begin, request)
	equal(t, "an executor reads it", do(w, "runner", api.Get, ref("d")).Status, events.StatusResuming)
	refused(w, api.CodeNotFound, "rival", api.Get, ref("d"))
	refused(w, api.CodeNotFound, "runner", api.Renew, api.RenewRequest{Ref: ref("d"), Nonce: request.Nonce})
	do(w, "agent", api.Finish, finishing("d", request.Nonce, events.FailedBeforeSend))
	w.eventually("the retry is due", func() bool { return do(w, "agent", api.Get, ref("d")).Next == api.NextRun })
	refused(w, "nonce_used", "agent", api.Begin, request)

	do(w, "ops", api.Delete, why("d"))
	refused(w, api.CodeNotFound, "agent", api.Begin, resuming("d"))
	late := do(w, "agent", api.Finish, finishing("d", request.Nonce, events.FailedBeforeSend))
	equal(t, "what a repeated outcome shows of a deleted action", string(late.Action), "null")
}

func TestThePolicyCanJoinAndSeparateDuties(t *testing.T) {
	s := unattended
	s.lifecycle = "separation: {editor_may_approve: true, approver_may_execute: true, requester_may_not_execute: true}"
	w := start(t, s)
	w.proposeProd("agent", "d")
	do(w, "both", api.Edit, api.EditRequest{ActRequest: act("d", 1), Action: []byte(`{"prod":2}`)})
	w.approve("d", 2, "both")
	refused(w, "separation_of_duties", "agent", api.Begin, resuming("d"))
	equal(t, "its editor and approver runs it", do(w, "both", api.Begin, resuming("d")).Next, api.NextRun)
}
