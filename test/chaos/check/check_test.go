package check

import (
	"go/build"
	"slices"
	"strings"
	"testing"
	"time"
)

// sound is a refund with two votes that ran once.
func sound() (Run, *Operation) {
	op := &Operation{
		ID: "a", Kind: "refund", Quorum: 2, Truthful: true,
		Commands: []Command{
			{Verb: "propose", By: "agent", Action: "1", Call: 10, Return: 11, Saw: View{Revision: 1, Version: 1}},
			{Verb: "approve", By: "ann", Version: 1, Call: 20, Return: 21, Saw: View{Revision: 2, Version: 1, Approvers: []string{"ann"}}},
			{Verb: "approve", By: "bob", Version: 1, Call: 30, Return: 31, Saw: View{Revision: 3, Version: 1, Approvers: []string{"ann", "bob"}}},
		},
		History: []Event{{"proposed", "agent", 1}, {"approved", "ann", 1}, {"approved", "bob", 1}, {"intent", "", 1}},
		Final:   View{Revision: 5, Status: "completed", Verified: true},
	}
	return Run{Scope: "t/p", Operations: []*Operation{op}, Requests: []Request{{Key: EffectID("t/p", "a", 1), Body: "1", At: 40, Acted: true}}}, op
}

func TestEachBrokenPromiseIsNamed(t *testing.T) {
	resend := func(run *Run, op *Operation, acted bool, absents int) {
		run.Requests = append(run.Requests, Request{Key: run.Requests[0].Key, Body: "1", At: 50, Acted: acted, Absents: absents})
		op.History = append(op.History, Event{"intent", "", 1})
	}
	staleRead := Command{Verb: "get", Call: 25, Return: 26, Saw: View{Revision: 1, Version: 1}}
	for name, c := range map[string]struct {
		spoil func(*Run, *Operation)
		want  Rule
	}{
		"nothing":                 {func(*Run, *Operation) {}, ""},
		"a resend after absent":   {func(r *Run, op *Operation) { op.Dedupes = true; resend(r, op, false, 1) }, ""},
		"a second effect":         {func(r *Run, op *Operation) { op.Dedupes = true; resend(r, op, true, 1) }, Duplicate},
		"a resend without absent": {func(r *Run, op *Operation) { op.Dedupes = true; resend(r, op, false, 0) }, BlindResend},
		"a resend, plain target":  {func(r *Run, op *Operation) { resend(r, op, false, 1) }, BlindResend},
		"another body":            {func(r *Run, _ *Operation) { r.Requests[0].Body = "2" }, Unauthorized},
		"a call before the vote":  {func(r *Run, _ *Operation) { r.Requests[0].At = 25 }, Unauthorized},
		"a call with no intent":   {func(_ *Run, op *Operation) { op.History = op.History[:3] }, Unauthorized},
		"a call in a pause":       {func(r *Run, _ *Operation) { r.Paused = map[string][]Span{"refund": {{5, 45}}} }, Unauthorized},
		"a racing revocation":     {func(r *Run, _ *Operation) { r.Revoked = map[string]time.Duration{"ann": 35} }, ""},
		"a revocation in a pause": {func(r *Run, _ *Operation) {
			r.Revoked, r.Paused = map[string]time.Duration{"ann": 35}, map[string][]Span{"refund": {{5, 38}}}
		}, Unauthorized},
		"a lost vote":            {func(_ *Run, op *Operation) { op.History = slices.Delete(op.History, 1, 2) }, Lost},
		"a vote stored twice":    {func(_ *Run, op *Operation) { op.History = append(op.History, op.History[1]) }, Untrue},
		"success with no effect": {func(r *Run, _ *Operation) { r.Requests = nil }, Untrue},
		"failure with an effect": {func(_ *Run, op *Operation) { op.Final.Status = "execution-failed" }, Untrue},
		"an unlisted doubt":      {func(_ *Run, op *Operation) { op.Final.Status = "resuming" }, Stranded},
		"a stale read":           {func(_ *Run, op *Operation) { op.Commands = append(op.Commands, staleRead) }, NotLinear},
		"a stale read in a cut":  {func(r *Run, op *Operation) { op.Commands, r.Cuts = append(op.Commands, staleRead), []Span{{15, 28}} }, ""},
	} {
		run, op := sound()
		c.spoil(&run, op)
		if got := Judge(run).Violations; len(got) > 1 || (len(got) == 0) != (c.want == "") || (len(got) == 1 && got[0].Rule != c.want) {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}

func TestItSharesNoCodeWithWhatItJudges(t *testing.T) {
	p, err := build.ImportDir(".", 0)
	if err != nil || slices.ContainsFunc(p.Imports, func(path string) bool { return strings.Contains(path, "countersign") }) {
		t.Fatal(p.Imports, err)
	}
}
