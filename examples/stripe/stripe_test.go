package stripe_test

import (
	"testing"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/targettest"
)

const action = `{"payment_intent":"pi_1","amount":4200}`

func start(t *testing.T, key string) (*targettest.Stripe, *targets.Target) {
	t.Setenv("STRIPE_API_KEY", key)
	stripe := targettest.NewStripe(t)
	return stripe, targettest.Example(t, "refund", "https://api.stripe.com", stripe.URL)
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.Rig {
		stripe, target := start(t, targettest.VendorToken)
		return conformance.Rig{
			Connector: target, Verifier: targettest.Verifier(target), Inject: stripe.Inject, Count: stripe.Count, Deduplicates: true,
			Action: []byte(action), OtherAction: []byte(`{"payment_intent":"pi_1","amount":4201}`),
		}
	})
}

func TestARefundIsFoundBehindNewerOnes(t *testing.T) {
	stripe, target := start(t, targettest.VendorToken)
	effect := targettest.Effect(action)
	result := target.Call(t.Context(), effect)
	const fields = `{"amount":4200,"currency":"eur","status":"succeeded"}`
	if result.ExternalID != "re_1" || result.RequestID != "req_1" || string(result.Fields) != fields {
		t.Errorf("got %+v", result)
	}
	for range 250 {
		stripe.Add(targettest.StripeRefund{PaymentIntent: "pi_1", Amount: 4200, Status: "succeeded"})
	}
	if v := targettest.Verify(t, target, effect); v.Answer != events.Present || v.ExternalID != "re_1" || string(v.Fields) != fields {
		t.Errorf("got %+v", v)
	}
	targettest.Expect(t, targettest.Verify(t, target, targettest.Effect(action)), events.Absent, "not_found")
}

func TestAStoredServerErrorStaysUnknownAndIsVerified(t *testing.T) {
	stripe, target := start(t, targettest.VendorToken)
	effect := targettest.Effect(action)
	for _, fault := range []conformance.Fault{targettest.FailAfterActing, conformance.Healthy} {
		stripe.Inject(fault)
		if r := target.Call(t.Context(), effect); r.Outcome != events.UnknownOutcome || r.Status != 500 || stripe.Count(effect.EffectID) != 1 {
			t.Errorf("got %+v and %d refunds", r, stripe.Count(effect.EffectID))
		}
	}
	targettest.Expect(t, targettest.Verify(t, target, effect), events.Present, "found")
}

func TestARateLimitIsRetried(t *testing.T) {
	stripe, target := start(t, targettest.VendorToken)
	stripe.Inject(targettest.RateLimit)
	if r := target.Call(t.Context(), targettest.Effect(action)); !r.NotProcessed || r.VendorCode != "rate_limit" {
		t.Errorf("got %+v", r)
	}
}

func TestAFailedRefundIsNotPresent(t *testing.T) {
	stripe, target := start(t, targettest.VendorToken)
	effect := targettest.Effect(action)
	stripe.Add(targettest.StripeRefund{PaymentIntent: "pi_1", Amount: 4200, Status: "failed", Metadata: map[string]string{"effect_id": string(effect.EffectID)}})
	targettest.Expect(t, targettest.Verify(t, target, effect), events.Unknown, "mismatch")
}

func TestAWrongKeyIsARefusalAndNeverAbsent(t *testing.T) {
	_, target := start(t, "another-key")
	effect := targettest.Effect(action)
	if r := target.Call(t.Context(), effect); r.Outcome != events.FailedAfterSend || r.NotProcessed {
		t.Errorf("got %+v", r)
	}
	targettest.Expect(t, targettest.Verify(t, target, effect), events.Unknown, "status_401")
}
