package connectors

import (
	"context"
	"errors"
	"os"

	"countersign.example/countersign/events"
)

// Error classes that the built-in connectors share. Verifiers use them as reasons.
const (
	// ClassBadAction means that the action does not fit the target's config.
	ClassBadAction = "bad-action"
	// ClassUnreachable means that no usable connection was made.
	ClassUnreachable = "unreachable"
	// ClassConnectionLost means that the connection broke while the target had the request.
	ClassConnectionLost = "connection-lost"
	// ClassUnclearAnswer means that the target answered neither yes nor no.
	ClassUnclearAnswer = "unclear-answer"
)

// NotSent is the result of a call of which provably nothing left the process.
func NotSent(class string) events.Result {
	return events.Result{Outcome: events.FailedBeforeSend, Class: class}
}

// Unanswered is the result of a call that was sent, or may have been, and then failed with err.
func Unanswered(ctx context.Context, err error) events.Result {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return events.Result{Outcome: events.UnknownOutcome, Class: events.ClassTimeout}
	}
	return events.Result{Outcome: events.UnknownOutcome, Class: ClassConnectionLost}
}
