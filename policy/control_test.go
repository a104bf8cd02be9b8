package policy_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nkeys"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

var scope = events.Scope{Tenant: "acme", Project: "billing"}

func principal(name string, roles ...string) events.Principal {
	return events.Principal{Name: name, Roles: roles}
}

var staff = []events.Principal{principal("agent", "requester"), principal("ann", "reviewer"), principal("max", "manager"), principal("ops", "operator")}

func after(t *testing.T, c *policy.Control, e events.Event) *policy.Control {
	t.Helper()
	next, err := c.Preview(e)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func applied(t *testing.T, c *policy.Control, doc *policy.Document, principals ...events.Principal) *policy.Control {
	t.Helper()
	e, err := c.Diff("ops", scope.Project, doc, principals)
	if err != nil || e == nil {
		t.Fatalf("the diff is %v, %v", e, err)
	}
	return after(t, c, *e)
}

func seeded(t *testing.T) *policy.Control {
	return applied(t, &policy.Control{}, document(t), staff...)
}

func revoke(name string) events.Event {
	return events.PrincipalRevoked{Project: scope.Project, Name: name}
}

func TestApplyingTheSameConfigChangesNothing(t *testing.T) {
	pair, _ := nkeys.CreateUser()
	ann := principal("ann", "reviewer")
	ann.Key, _ = pair.PublicKey()
	c := after(t, applied(t, seeded(t), nil, ann), revoke("max"))
	if e, err := c.Diff("ops", scope.Project, document(t), staff); e != nil || err != nil {
		t.Errorf("got %+v, %v", e, err)
	}
	project := applied(t, c, nil, principal("ann", "auditor")).Project(scope.Project)
	if got := project.Principals["ann"]; got.Key != ann.Key || !got.Has("auditor") || got.Has("reviewer") {
		t.Errorf("a change of role gave %+v", got)
	}
	if got := project.Unlisted(staff[:2]); !slices.Equal(got, []string{"ops"}) {
		t.Errorf("unlisted: %v", got)
	}
}

func TestNothingUndoesARevocation(t *testing.T) {
	before := seeded(t)
	c := after(t, after(t, before, revoke("ann")), events.Applied{Project: scope.Project, Principals: staff})
	if c.Project(scope.Project).Principals["ann"].Active() {
		t.Error("ann is back")
	}
	if !before.Project(scope.Project).Principals["ann"].Active() {
		t.Error("an earlier state changed")
	}
}

func TestPinVersionCountsTheKindsOwnChanges(t *testing.T) {
	p := applied(t, seeded(t), document(t, "<= 2000", "<= 1")).Project(scope.Project).Policy
	refund, _ := p.Pin("refund", "high")
	deploy, _ := p.Pin("deploy", "default")
	if refund.Version != "2" || deploy.Version != "1" {
		t.Errorf("got %+v and %+v", refund, deploy)
	}
}

func TestControlRefusesWhatDoesNotReplay(t *testing.T) {
	c := seeded(t)
	next := func(e events.Event) events.Record { return events.Record{Revision: 2, Prev: c.Head, Event: e} }
	for name, test := range map[string]struct {
		record events.Record
		want   error
	}{
		"a skipped revision": {events.Record{Revision: 3, Prev: c.Head, Event: revoke("ann")}, events.ErrCorrupt},
		"a broken link":      {events.Record{Revision: 2, Event: revoke("ann")}, events.ErrCorrupt},
		"a vote":             {next(events.Approved{}), events.ErrCorrupt},
		"a faulty policy":    {next(events.Applied{Project: "p", Policy: jsontext.Value(`{"tiers":{"a":{"quorum":0}}}`)}), events.ErrCorrupt},
		"a later release's":  {next(events.Applied{Project: "p", Policy: jsontext.Value(`{"curfew":true}`)}), events.ErrNewerFormat},
	} {
		if _, err := c.Apply(test.record); !errors.Is(err, test.want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func caseOf(t *testing.T, c *policy.Control, kind, requester string, voters ...string) policy.Case {
	t.Helper()
	terms := judge(t, c.Project(scope.Project).Policy, kind, large).Terms
	return policy.Case{Scope: scope, Kind: kind, Requester: requester, Subjects: []string{"customer-7"}, Terms: terms, Voters: voters}
}

func TestGate(t *testing.T) {
	c := seeded(t)
	usual := caseOf(t, c, "refund", "agent", "ann")
	escalated := caseOf(t, c, "refund", "agent", "ann", "max")
	early := escalated
	escalated.Escalated = true
	ann := func(change events.Principal) *policy.Control {
		change.Name, change.Roles = "ann", []string{"reviewer"}
		return applied(t, c, nil, change)
	}
	pause := func(c *policy.Control, p events.Pause, on bool) *policy.Control {
		return after(t, c, events.PauseSet{Project: scope.Project, Pause: p, Paused: on})
	}
	for _, test := range []struct {
		name    string
		control *policy.Control
		of      policy.Case
		cause   events.Cause
		paused  bool
	}{
		{name: "nothing changed", control: c, of: usual},
		{name: "another kind changed", control: applied(t, c, document(t, `"caller"`, `"worker"`)), of: usual},
		{name: "votes from before and after an escalation", control: c, of: escalated},
		{name: "an operator's compensation", control: c, of: caseOf(t, c, "charge", "ops")},
		{name: "an operator's refund", control: c, of: caseOf(t, c, "refund", "ops"), cause: events.CauseRequesterIneligible},
		{name: "an escalation role too early", control: c, of: early, cause: events.CauseApproverIneligible},
		{name: "policy replaced", control: applied(t, c, document(t, "<= 2000", "<= 1")), of: usual, cause: events.CausePolicyReplaced},
		{name: "action withdrawn", control: applied(t, c, document(t, `"refund":`, `"repay":`)), of: usual, cause: events.CauseActionWithdrawn},
		{name: "no such project", control: &policy.Control{}, of: usual, cause: events.CauseActionWithdrawn},
		{name: "requester revoked", control: after(t, c, revoke("agent")), of: usual, cause: events.CauseRequesterIneligible},
		{name: "approver revoked", control: after(t, c, revoke("ann")), of: usual, cause: events.CauseApproverIneligible},
		{name: "approver's role taken", control: applied(t, c, nil, principal("ann", "auditor")), of: usual, cause: events.CauseApproverIneligible},
		{name: "approver disabled", control: ann(events.Principal{Disabled: true}), of: usual, cause: events.CauseApproverIneligible},
		{name: "conflict with the requester", control: ann(events.Principal{Conflicts: []string{"agent"}}), of: usual, cause: events.CauseApproverIneligible},
		{name: "conflict with a subject", control: ann(events.Principal{Conflicts: []string{"customer-7"}}), of: usual, cause: events.CauseApproverIneligible},
		{name: "own request", control: applied(t, c, nil, principal("ann", "reviewer", "requester")), of: caseOf(t, c, "refund", "ann", "ann"), cause: events.CauseApproverIneligible},
		{name: "project paused", control: pause(c, events.Pause{}, true), of: usual, paused: true},
		{name: "kind paused", control: pause(c, events.Pause{Kind: "refund"}, true), of: usual, paused: true},
		{name: "requester paused", control: pause(c, events.Pause{Requester: "agent"}, true), of: usual, paused: true},
		{name: "another kind paused", control: pause(c, events.Pause{Kind: "deploy"}, true), of: usual},
		{name: "pause lifted", control: pause(pause(c, events.Pause{}, true), events.Pause{}, false), of: usual},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := policy.Gate{}.Check(t.Context(), test.control, test.of)
			switch {
			case err != nil || got.Paused != test.paused || (got.Denied == nil) != (test.cause == ""):
				t.Errorf("got %+v (denied: %+v), %v", got, got.Denied, err)
			case got.Denied != nil && (got.Denied.Cause != test.cause || got.Denied.ControlSeq != test.control.Seq):
				t.Errorf("denied as %+v", got.Denied)
			case got.Denied == nil && (got.Authority.ControlSeq != test.control.Seq || !slices.Equal(got.Authority.Votes, test.of.Voters)):
				t.Errorf("authority %+v", got.Authority)
			}
		})
	}
}

type directory struct {
	roles     map[string]string
	authorize func() (policy.Grant, error)
}

func (d directory) Principal(_ context.Context, _ events.Scope, name string) (events.Principal, error) {
	if role, ok := d.roles[name]; ok {
		return principal(name, role), nil
	}
	return events.Principal{}, nil
}

func (d directory) Authorize(context.Context, policy.Case) (policy.Grant, error) {
	return d.authorize()
}

func TestOutsideAuthority(t *testing.T) {
	c := seeded(t)
	roles := map[string]string{"agent": "requester", "zoe": "reviewer"}
	check := func(c *policy.Control, voter string, authorize func() (policy.Grant, error)) (policy.Ruling, error) {
		return policy.Gate{Outside: directory{roles, authorize}}.Check(t.Context(), c, caseOf(t, c, "refund", "agent", voter))
	}
	grant := func() (policy.Grant, error) { return policy.Grant{Allowed: true, Delegation: "refunds:write"}, nil }

	if got, err := check(c, "zoe", grant); err != nil || got.Denied != nil || got.Authority.Delegation != "refunds:write" {
		t.Errorf("its own reviewer: %+v, %v", got, err)
	}
	if got, _ := check(c, "ann", grant); got.Denied == nil || got.Denied.Principal != "ann" {
		t.Errorf("a reviewer that only the log knows: %+v", got)
	}
	if got, _ := check(after(t, c, revoke("zoe")), "zoe", grant); got.Denied == nil {
		t.Error("it overrode a revocation")
	}
	if got, _ := check(c, "zoe", func() (policy.Grant, error) { return policy.Grant{}, nil }); got.Denied == nil || got.Denied.Cause != events.CauseAuthorityRefused {
		t.Errorf("its refusal: %+v", got)
	}
	for _, fail := range []func() (policy.Grant, error){
		func() (policy.Grant, error) { return policy.Grant{Allowed: true}, errors.New("down") },
		func() (policy.Grant, error) { panic("bug") },
	} {
		if got, err := check(c, "zoe", fail); !errors.Is(err, policy.ErrUnreachable) || got.Denied != nil || got.Authority.Policy != "" {
			t.Errorf("an outage must neither grant nor block: %+v, %v", got, err)
		}
	}
}
