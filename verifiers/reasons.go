package verifiers

import "countersign.example/countersign/events"

// Reasons that the built-in verifiers share.
const (
	ReasonFound    = "found"
	ReasonNotFound = "not_found"
	// ReasonMismatch means that the target shows this effect, but not as it was approved.
	ReasonMismatch = "mismatch"
	// ReasonInFlight means that the target is still working on an attempt.
	ReasonInFlight = "in_flight"
	// ReasonUnreachable means that the query got no answer.
	ReasonUnreachable = "unreachable"
	// ReasonUnclearAnswer means that the answer was malformed, cut off or fits no condition.
	ReasonUnclearAnswer = "unclear_answer"
	// ReasonBadQuery means that the action or result does not fit the verifier's config.
	ReasonBadQuery = "bad_query"
	ReasonTimeout  = "timeout"
	ReasonPanic    = "panic"
)

// Unsure is the verdict unknown, with its reason.
func Unsure(reason string) events.Verdict {
	return events.Verdict{Answer: events.Unknown, Reason: reason}
}
