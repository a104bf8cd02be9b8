// Package verifiers defines how Countersign asks a target what happened.
//
// A verifier changes nothing. It says present only when the target shows this
// effect as approved, absent only after a complete query, and unknown otherwise.
package verifiers

import (
	"context"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
)

// Query asks about one effect.
type Query struct {
	connectors.Effect
	// Result is the last attempt's result, or zero if none was recorded.
	Result events.Result `json:"result,omitzero"`
}

// Verifier asks one target. It must be safe for concurrent use and return when
// ctx ends. A zero Verdict is unknown.
type Verifier interface {
	Verify(ctx context.Context, query Query) events.Verdict
}

// Func makes a function a Verifier.
type Func func(ctx context.Context, query Query) events.Verdict

// Verify implements Verifier.
func (f Func) Verify(ctx context.Context, query Query) events.Verdict { return f(ctx, query) }
