package ledger

// Refusal is a rule saying no. Its code is stable and its message holds no user text.
type Refusal struct {
	Code    string
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refusals of the ledger.
var (
	ErrSettled        = &Refusal{"settled", "the effect is settled and is not attempted again"}
	ErrLeaseHeld      = &Refusal{"lease_held", "another attempt holds the lease"}
	ErrBackingOff     = &Refusal{"backing_off", "the next attempt is not due yet"}
	ErrNoResend       = &Refusal{"outcome_unknown", "an attempt may have taken effect, and repeating it is not provably safe"}
	ErrNoSuchAttempt  = &Refusal{"no_such_attempt", "there is no such attempt"}
	ErrLeaseLapsed    = &Refusal{"lease_lapsed", "the lease has lapsed; report the outcome with finish"}
	ErrOtherEffect    = &Refusal{"receipt_mismatch", "the outcome is for another effect, version or action"}
	ErrOutcomeStored  = &Refusal{"outcome_stored", "the attempt already has a different outcome"}
	ErrStaleVerdict   = &Refusal{"stale_verdict", "the verdict is about an earlier attempt"}
	ErrNoDoubt        = &Refusal{"not_in_doubt", "the outcome is not in doubt, so there is nothing to resolve"}
	ErrTooEarly       = &Refusal{"too_early", "the call may still take effect; wait for its lease and the target's lag to pass"}
	ErrVerified       = &Refusal{"verified", "a verifier found the effect at the target"}
	ErrOwnAttempt     = &Refusal{"separation_of_duties", "you cannot resolve an operation that you requested or ran"}
	errMalformedEvent = &Refusal{"invalid", "the attempt's number, lease, authority or outcome is not valid"}
)
