package targets_test

import (
	"context"
	"fmt"
	"reflect"
	"testing"
	"time"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/verifiers"
)

func TestAMisbehavingPlugInGivesUnknown(t *testing.T) {
	for _, c := range []struct {
		name          string
		misbehave     func(context.Context)
		class, reason string
	}{
		{"a panic", func(context.Context) { panic("text") }, events.ClassPanic, "panic"},
		{"a timeout", func(ctx context.Context) { <-ctx.Done() }, events.ClassTimeout, "timeout"},
	} {
		t.Run(c.name, func(t *testing.T) {
			target := targettest.Open(t, targettest.Parse(t, "timeout: 20ms"), targets.Env{
				Connector: connectors.Func(func(ctx context.Context, _ connectors.Effect) events.Result {
					c.misbehave(ctx)
					return events.Result{}
				}),
				Verifier: verifiers.Func(func(ctx context.Context, _ verifiers.Query) events.Verdict {
					c.misbehave(ctx)
					return events.Verdict{Answer: events.Absent}
				}),
			})
			effect := targettest.Effect(`{}`)
			if r := target.Call(t.Context(), effect); r.Outcome != events.UnknownOutcome || r.Class != c.class {
				t.Errorf("got %+v", r)
			}
			targettest.Expect(t, targettest.Verify(t, target, effect), events.Unknown, c.reason)
		})
	}
}

func TestNoVerifierOrAnotherAddressIsUnknown(t *testing.T) {
	query := verifiers.Query{Effect: targettest.Effect(`{}`)}
	var none *targets.Target
	targettest.Expect(t, none.Verify(t.Context(), query, ""), events.Unknown, events.ReasonNoVerifier)

	before, after := targettest.Build(t, targettest.NewRefunds(t).Config()), targettest.Build(t, targettest.NewRefunds(t).Config())
	targettest.Expect(t, before.Verify(t.Context(), query, before.Terms.Digest), events.Absent, "not_found")
	targettest.Expect(t, after.Verify(t.Context(), query, before.Terms.Digest), events.Unknown, events.ReasonTargetChanged)
}

func TestASecretThatTheTargetEchoesIsDropped(t *testing.T) {
	key := targettest.File(t, "\ufeffkey/123456\r\n")
	server := targettest.Serve(t, targettest.Answer(200, `{"id":"for key/123456","seen":"key\/123456"}`, "Request-Id", "req_1"))
	request := fmt.Sprintf(`url: %q, auth: {bearer: {file: %q}}, keep: {fields: {seen: body.seen}}`, server.URL, key)
	target, effect := targettest.Build(t, `http: {`+request+`}, verify: {http: {`+request+`, present: "true"}}`), targettest.Effect(`{}`)

	want := events.Result{Outcome: events.Succeeded, Status: 200, RequestID: "req_1", Dropped: true}
	if got := target.Call(t.Context(), effect); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := targettest.Verify(t, target, effect); got.Answer != events.Present || got.ExternalID != "" || got.Fields != nil {
		t.Errorf("got %+v", got)
	}
}

func TestTheRateLimitHoldsBackTheSecondCall(t *testing.T) {
	target := targettest.Build(t, "rate: 0.001")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if first, second := target.Wait(ctx), target.Wait(ctx); first != nil || second == nil {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestAReplacedTargetStillFinishesItsCall(t *testing.T) {
	refunds, key := targettest.NewRefunds(t), targets.Key{Kind: "refund"}
	old, next := targettest.Build(t, refunds.Config()), targettest.Build(t, refunds.Config())
	var set targets.Set
	set.Replace(map[targets.Key]*targets.Target{key: old})
	held := set.Get(key.Scope, key.Kind)
	set.Replace(map[targets.Key]*targets.Target{key: next})
	if r := held.Call(t.Context(), targettest.Effect(`{}`)); r.Outcome != events.Succeeded || held != old || set.Get(key.Scope, key.Kind) != next {
		t.Errorf("got %+v", r)
	}
}
