package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
)

// step is one verb, in the form that each door takes.
type step struct {
	verb, as, id string
	body         []byte
	typed        func(context.Context, *client.Client) error
	// line is the command line, if there is one. ACTION stands for a file that holds the action.
	line string
	form url.Values
	// before, if set, prepares the step and is not timed.
	before func()
}

func verb[Request, Reply any](as string, v api.Verb[Request, Reply], request Request, id, line string) step {
	return step{
		verb: v.Name, as: as, id: id, line: strings.ReplaceAll(line, "ID", id), body: must(json.Marshal(request, events.Verbatim)),
		typed: func(ctx context.Context, c *client.Client) error {
			_, err := client.Call(ctx, c, v, request)
			return err
		},
	}
}

func (s step) withForm(pairs ...string) step {
	s.form = url.Values{"verb": {s.verb}}
	for i := 0; i+1 < len(pairs); i += 2 {
		s.form.Set(pairs[i], pairs[i+1])
	}
	return s
}

func (s step) after(prepare func()) step {
	s.before = prepare
	return s
}

// script takes three operations through the verbs that touch an action.
func (h *house) script(round string) []step {
	action := h.action
	const nonce = "0123456789abcdef"
	a, b, c := "a"+round, "b"+round, "c"+round
	ref := func(id string) api.Ref { return api.Ref{ID: id} }
	act := func(id string, version int) api.ActRequest { return api.ActRequest{Ref: ref(id), Version: version} }
	word := api.ResolveRequest{ActRequest: api.ActRequest{Ref: ref(c), Reason: "seen"}, Happened: new(true), Evidence: "log"}
	deploy := api.ProposeRequest{Kind: "deploy", ID: c, Action: action, Grounds: events.Grounds{Correlation: events.Correlation{Run: c}}}
	return []step{
		verb("agent", api.Propose, api.ProposeRequest{Kind: "refund", ID: a, Action: action}, a, "propose refund --id ID --action ACTION"),
		verb("agent", api.Get, ref(a), a, "get ID"),
		verb("reviewer", api.Inspect, ref(a), a, ""),
		verb("reviewer", api.View, api.ViewRequest{Ref: ref(a), Purpose: "check"}, a, "view ID --purpose check").withForm("reason", "check"),
		verb("reviewer", api.List, api.ListRequest{Decidable: true}, a, "list --mine"),
		verb("reviewer", api.Claim, act(a, 1), a, "claim ID").withForm("version", "1"),
		verb("reviewer", api.Escalate, act(a, 1), a, "escalate ID").withForm("version", "1"),
		verb("reviewer", api.Edit, api.EditRequest{ActRequest: act(a, 1), Action: action}, a, "edit ID --version 1 --action ACTION").withForm("version", "1", "action", string(action)),
		verb("reviewer", api.Reject, act(a, 2), a, "reject ID --version 2").withForm("version", "2"),
		verb("agent", api.Reopen, api.ReopenRequest{ActRequest: act(a, 2)}, a, "reopen ID --version 2"),
		verb("second", api.Approve, act(a, 3), a, "approve ID --version 3").withForm("version", "3"),
		verb("agent", api.Await, api.AwaitRequest{Ref: ref(a)}, a, "await ID"),
		verb("ops", api.Verify, ref(a), a, "verify ID").withForm(),
		verb("ops", api.History, api.HistoryRequest{Ref: ref(a)}, a, "history ID"),
		verb("ops", api.Export, api.HistoryRequest{Ref: ref(a)}, a, "export ID"),
		verb("ops", api.Lookup, api.LookupRequest{ID: a}, a, "ledger lookup ID"),
		verb("ops", api.Compensate, api.CompensateRequest{Ref: ref(a)}, a, "compensate ID").withForm(),

		verb("agent", api.Propose, api.ProposeRequest{Kind: "refund", ID: b, Action: action, Subjects: []string{b}}, b, "propose refund --id ID --subject ID --action ACTION"),
		verb("ops", api.Cancel, act(b, 1), b, "cancel ID").withForm("version", "1"),
		verb("ops", api.Hold, api.HoldRequest{ReasonRequest: api.ReasonRequest{Ref: ref(a)}}, a, "hold ID"),
		verb("ops", api.Delete, api.ReasonRequest{Ref: ref(b)}, b, "delete ID"),
		verb("ops", api.Erase, api.EraseRequest{Origin: api.Origin{Subject: b}}, b, "erase --subject ID"),
		verb("ops", api.Purge, ref(b), b, "purge ID"),

		verb("agent", api.Begin, api.BeginRequest{ProposeRequest: deploy, Nonce: nonce}, c, "begin deploy --id ID --run ID --action ACTION --lease 30s --nonce "+nonce),
		verb("agent", api.Renew, api.RenewRequest{Ref: ref(c), Nonce: nonce}, c, "renew ID --nonce "+nonce),
		verb("agent", api.Finish, api.FinishRequest{Ref: ref(c), Nonce: nonce, Result: events.Result{Outcome: events.UnknownOutcome}}, c, "finish ID --outcome unknown_outcome --nonce "+nonce),
		verb("ops", api.Resolve, word, c, "resolve ID --happened --reason seen --evidence log").withForm("happened", "true", "reason", "seen", "evidence", "log"),
	}
}

// rows is an action of many small members in several scripts, which costs far more per byte than one long string.
func rows(size int) []byte {
	action := []byte(`{"amount":5000,"rows":[`)
	for n := 0; len(action) < size; n++ {
		action = fmt.Appendf(action, `{"sku":"A-%d","price":%d.10,"name":"Größe 返金 \u00e9","tags":["a",%d,null]},`, n, n, n)
	}
	return append(action[:len(action)-1], "]}"...)
}
