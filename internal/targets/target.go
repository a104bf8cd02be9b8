// Package targets turns the config of a target into a connector and a verifier
// with limits around them.
//
// Whatever those two do, a Target gives a result that can be stored: a panic is
// an unknown outcome or verdict, and restricted content and the target's own
// secrets are dropped.
package targets

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/verifiers"
)

// ClassNoConnector is the error class of a call to a target that has no connector.
const ClassNoConnector = "no-connector"

// Target is one outside system. It is safe for concurrent use.
// A nil Target has neither connector nor verifier.
type Target struct {
	Terms   events.TargetTerms
	Timeout time.Duration
	// Concurrency is for the caller to enforce, because it takes its slot before it writes the intent.
	Concurrency int

	connector connectors.Connector
	verifier  verifiers.Verifier
	limiter   *rate.Limiter
	secrets   *secret.Reader
	closers   []func()
}

// CanCall reports whether the target has a connector.
func (t *Target) CanCall() bool { return t != nil && t.connector != nil }

// CanVerify reports whether the target has a verifier.
func (t *Target) CanVerify() bool { return t != nil && t.verifier != nil }

// Wait blocks until the rate limit admits one more call.
func (t *Target) Wait(ctx context.Context) error {
	if t == nil || t.limiter == nil {
		return ctx.Err()
	}
	return t.limiter.Wait(ctx)
}

// Call makes one attempt.
func (t *Target) Call(ctx context.Context, effect connectors.Effect) (result events.Result) {
	switch {
	case !t.CanCall():
		return connectors.NotSent(ClassNoConnector)
	case ctx.Err() != nil:
		return connectors.NotSent(events.ClassTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	defer func() {
		// The panic's value can hold the action or a credential, so only the fact is kept.
		if recover() != nil {
			result = events.Result{Outcome: events.UnknownOutcome, Class: events.ClassPanic}
		}
	}()
	r := screen.Result(t.connector.Call(ctx, effect))
	if r.Outcome == events.UnknownOutcome && r.Class == "" && ctx.Err() != nil {
		r.Class = events.ClassTimeout
	}
	if t.dropSecrets(&r.Fields, &r.Class, &r.VendorCode, &r.ExternalID, &r.RequestID, &r.URL, &r.ResourceVersion) {
		r.Dropped = true
	}
	return r
}

// Verify asks about an effect. sentTo is the digest in the attempt's terms, if it has one.
func (t *Target) Verify(ctx context.Context, query verifiers.Query, sentTo events.Digest) (verdict events.Verdict) {
	switch {
	case !t.CanVerify():
		return verifiers.Unsure(events.ReasonNoVerifier)
	case sentTo != "" && sentTo != t.Terms.Digest:
		return verifiers.Unsure(events.ReasonTargetChanged)
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	defer func() {
		if recover() != nil {
			verdict = verifiers.Unsure(verifiers.ReasonPanic)
		}
	}()
	v := screen.Verdict(t.verifier.Verify(ctx, query))
	// A query that ran out of time is not known to be complete.
	if v.Answer != events.Present && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return events.Verdict{Answer: events.Unknown, Reason: verifiers.ReasonTimeout, Verifier: v.Verifier}
	}
	t.dropSecrets(&v.Fields, &v.Reason, &v.ExternalID)
	return v
}

func (t *Target) dropSecrets(fields *jsontext.Value, texts ...*string) (dropped bool) {
	for _, text := range texts {
		if t.secrets.AppearsIn(*text) {
			*text, dropped = "", true
		}
	}
	// Formatting undoes escapes such as \/, which would hide a secret from the search.
	if plain := fields.Clone(); len(plain) > 0 && (plain.Format() != nil || t.secrets.AppearsIn(string(plain))) {
		*fields, dropped = nil, true
	}
	return dropped
}

// Close releases the target's connections. Calls in flight finish.
func (t *Target) Close() {
	if t == nil {
		return
	}
	for _, release := range t.closers {
		release()
	}
}
