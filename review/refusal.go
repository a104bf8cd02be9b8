package review

import "countersign.example/countersign/ledger"

// Refusal is a rule saying no. Its code is stable and its message holds no user text.
type Refusal = ledger.Refusal

func refusal(code, message string) *Refusal { return &Refusal{Code: code, Message: message} }

// Refusals of the review.
var (
	// ErrNotFound is the one answer for a missing, a foreign and a forbidden operation.
	ErrNotFound       = refusal("not_found", "Review not found")
	ErrConflict       = refusal("conflict", "the id is taken")
	ErrQuarantined    = refusal("quarantined", "the operation's history does not verify; an operator can close it")
	ErrNotQuarantined = refusal("not_quarantined", "only a quarantined operation can be closed")
	ErrStaleVersion   = refusal("stale_version", "that is not the current version; read the operation again")
	ErrSelfApproval   = refusal("self_approval", "you cannot review your own request")
	ErrAlreadyVoted   = refusal("already_voted", "you have already voted on this version")
	ErrAlreadyClaimed = refusal("already_claimed", "someone else has claimed the review")
	ErrNotInReview    = refusal("not_in_review", "the review is over")
	ErrExpired        = refusal("expired", "the review has expired; it can be reopened")
	ErrBlocked        = refusal("blocked", "the operation has lost its authority; it can be reopened")
	ErrDispatched     = refusal("already_dispatched", "the operation has been dispatched")
	ErrEnded          = refusal("ended", "the operation has ended; it can be reopened")
	ErrNotApproved    = refusal("not_approved", "the operation is not approved")
	ErrUnchecked      = refusal("awaiting_check", "an earlier version must first be checked at the target")
	ErrUnconfirmed    = refusal("unconfirmed", "confirm the principals first, with recovery confirm")
	ErrNotYetChecked  = refusal("not_yet_checked", "the target has not been asked yet; release the operation and wait for its check")
	ErrNotDue         = refusal("not_due", "the timer is not due")
	ErrTokenNeeded    = refusal("token_required", "the review is bound to a resume token; give a fresh one")
	ErrNotReopenable  = refusal("not_reopenable", "only an operation that ended without an effect can be reopened")
	ErrHeld           = refusal("legal_hold", "the operation is under legal hold")
	ErrUnsettled      = refusal("unsettled", "an attempt is unsettled; verify or resolve it first")
	ErrNotTombstoned  = refusal("not_tombstoned", "delete the operation before purging it")
	ErrNoRetention    = refusal("no_retention", "the operation has no retention deadline")
	ErrRetained       = refusal("retained", "the retention deadline has not passed")
	ErrTooManyEvents  = refusal("too_many_versions", "the operation has reached its limit of 100 versions")
	errMalformedEvent = refusal("invalid", "the event's version, quorum, effect ID or digest does not fit")
)
