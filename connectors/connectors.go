// Package connectors defines how Countersign calls a target.
//
// A connector sends at most once per Call and says honestly how far it got.
// Retries are the ledger's decision, never the connector's.
package connectors

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// Effect is one approved change to the world.
type Effect struct {
	events.Scope
	// ID is the operation's business key.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	// EffectID is the same for every attempt: a target deduplicates on it.
	EffectID events.Digest  `json:"effect_id"`
	Action   jsontext.Value `json:"action"`
	Attempt  int            `json:"attempt"`
	// FirstAttemptAt is a time before which the effect cannot exist.
	FirstAttemptAt time.Time `json:"first_attempt_at"`
}

// Connector calls one target. It must be safe for concurrent use and return when ctx ends.
//
// It reports FailedBeforeSend only if provably nothing left the process, and
// FailedAfterSend only for a definite refusal. A zero Result is an unknown outcome.
type Connector interface {
	Call(ctx context.Context, effect Effect) events.Result
}

// Func makes a function a Connector.
type Func func(ctx context.Context, effect Effect) events.Result

// Call implements Connector.
func (f Func) Call(ctx context.Context, effect Effect) events.Result { return f(ctx, effect) }

// Addresser is a Connector that can say where its effects go, without any secret.
// Each intent stores a digest of the address. If it has changed since, the effect
// is not looked for at the new place, where it would seem absent.
type Addresser interface {
	Address() string
}
