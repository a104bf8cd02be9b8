package github_test

import (
	"fmt"
	"testing"
	"time"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/targettest"
)

const action = `{"case":"7","title":"Login fails ","body":"Steps:\n1. \"Sign in\"","labels":["bug"]}`

func start(t *testing.T) (*targettest.GitHub, *targets.Target) {
	t.Setenv("GITHUB_TOKEN", targettest.VendorToken)
	github := targettest.NewGitHub(t)
	return github, targettest.Example(t, "issue", "https://api.github.com", github.URL)
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.Rig {
		github, target := start(t)
		return conformance.Rig{
			Connector: target, Verifier: targettest.Verifier(target), Inject: github.Inject, Count: github.Count,
			Action: []byte(action), OtherAction: []byte(`{"case":"7","title":"Login fails","body":"Other steps"}`),
		}
	})
}

func TestAClosedIssueIsFoundOnTheThirdPageAndAPullRequestIsNot(t *testing.T) {
	github, target := start(t)
	effect := targettest.Effect(`{"case":"7","title":"T","body":"B"}`)
	issue := targettest.Issue{Title: "T", State: "closed", CreatedAt: time.Now(), Body: new(fmt.Sprintf("B\n\n<!-- countersign %s -->", effect.EffectID))}
	pull := issue
	pull.PullRequest = &struct{}{}
	github.Add(pull)
	targettest.Expect(t, targettest.Verify(t, target, effect), events.Absent, "not_found")

	github.Add(issue)
	github.Fill(220, time.Now())
	github.Pages.Store(0)
	if v := targettest.Verify(t, target, effect); v.Answer != events.Present || v.ExternalID != "2" || github.Pages.Load() != 3 {
		t.Errorf("got %+v after %d pages", v, github.Pages.Load())
	}
}

func TestTheSearchStopsAtIssuesOlderThanTheIntent(t *testing.T) {
	github, target := start(t)
	github.Fill(500, time.Now().Add(-time.Hour))
	github.Fill(150, time.Now())
	targettest.Expect(t, targettest.Verify(t, target, targettest.Effect(action)), events.Absent, "not_found")
	if pages := github.Pages.Load(); pages != 2 {
		t.Errorf("read %d pages, want 2", pages)
	}
}

func TestARateLimitOrNoAccessIsNeverAbsent(t *testing.T) {
	github, target := start(t)
	for _, status := range []int32{403, 404, 410, 429} {
		github.ListStatus.Store(status)
		targettest.Expect(t, targettest.Verify(t, target, targettest.Effect(action)), events.Unknown, fmt.Sprint("status_", status))
	}
}

func TestWhatACallKeeps(t *testing.T) {
	github, target := start(t)
	if r := target.Call(t.Context(), targettest.Effect(action)); r.ExternalID != "1" || r.RequestID != "C0DE:1" || r.URL != github.URL+"/acme/support/issues/1" {
		t.Errorf("got %+v", r)
	}
	github.Inject(conformance.Refuse)
	if r := target.Call(t.Context(), targettest.Effect(action)); r.VendorCode != "invalid" || r.NotProcessed {
		t.Errorf("got %+v", r)
	}
	github.Inject(targettest.RateLimit)
	if r := target.Call(t.Context(), targettest.Effect(action)); !r.NotProcessed {
		t.Errorf("got %+v", r)
	}
}
