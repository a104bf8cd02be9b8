package events

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Authority is what an attempt was made on the strength of.
type Authority struct {
	Policy Digest   `json:"policy"`
	Rule   string   `json:"rule"`
	Votes  []string `json:"votes,omitempty"`
	// Delegation is the credential scope or grant that an outside authority named.
	Delegation string `json:"delegation,omitzero"`
	// ControlSeq is the last control event that the attempt was judged under.
	ControlSeq uint64 `json:"control_seq"`
}

// TargetTerms are the facts about a target that later decisions need. They are
// stored with the intent so that a config change cannot rewrite them.
type TargetTerms struct {
	Name string `json:"name"`
	// Digest covers the target's address and no secret. A caller-run attempt has none.
	Digest Digest `json:"digest,omitzero"`
	// DedupeWindow is how long the target remembers an effect ID; zero means not at all.
	DedupeWindow Duration `json:"dedupe_window,omitzero"`
	// Lag is how long an effect may take to show in the target's lookup.
	Lag Duration `json:"lag,omitzero"`
	// MaxAttempts bounds retries and resends together.
	MaxAttempts int `json:"max_attempts"`
	// Backoff is the wait before the second attempt; it doubles after that.
	Backoff Duration `json:"backoff,omitzero"`
}

// Intent is stored before the target is called.
type Intent struct {
	Version      int         `json:"version"`
	Attempt      int         `json:"attempt"`
	EffectID     Digest      `json:"effect_id"`
	Kind         string      `json:"kind"`
	ActionDigest Digest      `json:"action_digest"`
	Target       TargetTerms `json:"target"`
	Authority    Authority   `json:"authority"`
	Executor     string      `json:"executor"`
	LeaseUntil   time.Time   `json:"lease_until"`
	Correlation  Correlation `json:"correlation,omitzero"`
	// NonceDigest lets the caller that began the attempt, and no other, continue it.
	NonceDigest Digest `json:"nonce_digest,omitzero"`
	// Journal is the handle of the run's journal, where the project audits runs.
	Journal string `json:"journal,omitzero"`
}

// Renewed extends the lease of a caller-run attempt.
type Renewed struct {
	Version    int       `json:"version"`
	Attempt    int       `json:"attempt"`
	LeaseUntil time.Time `json:"lease_until"`
}

// OutcomeKind is one of the four ways in which an attempt ends.
type OutcomeKind string

// The four outcomes.
const (
	Succeeded        OutcomeKind = "succeeded"
	FailedBeforeSend OutcomeKind = "failed_before_send"
	FailedAfterSend  OutcomeKind = "failed_after_send"
	UnknownOutcome   OutcomeKind = "unknown_outcome"
)

// Valid reports whether k is one of the four outcomes.
func (k OutcomeKind) Valid() bool {
	return k == Succeeded || k == FailedBeforeSend || k == FailedAfterSend || k == UnknownOutcome
}

// Error classes that Countersign itself assigns. Connectors add their own.
const (
	ClassExecutorFailed = "executor-failed"
	ClassLeaseLapsed    = "lease-lapsed"
	ClassAuthorityGone  = "authority-gone"
	ClassPaused         = "paused"
	ClassPanic          = "panic"
	ClassTimeout        = "timeout"
)

// Result is what an executor learned from a call. It has no place for error
// text, which can hold anything.
type Result struct {
	Outcome OutcomeKind `json:"outcome"`
	// NotProcessed marks a refusal that the config says is safe to retry.
	NotProcessed    bool           `json:"not_processed,omitzero"`
	Class           string         `json:"class,omitzero"`
	Status          int            `json:"status,omitzero"`
	VendorCode      string         `json:"vendor_code,omitzero"`
	ExternalID      string         `json:"external_id,omitzero"`
	RequestID       string         `json:"request_id,omitzero"`
	URL             string         `json:"url,omitzero"`
	ResourceVersion string         `json:"resource_version,omitzero"`
	Fields          jsontext.Value `json:"fields,omitzero"`
	// Dropped says that malformed, oversized or restricted content was left out.
	Dropped bool `json:"dropped,omitzero"`
}

// Answer is what a verifier says about an effect.
type Answer string

// The three answers.
const (
	Present Answer = "present"
	Absent  Answer = "absent"
	Unknown Answer = "unknown"
)

// Reasons for a verdict that Countersign itself gives. Verifiers add their own.
const (
	ReasonNoVerifier    = "no_verifier"
	ReasonTargetChanged = "target_changed"
	ReasonWithinLag     = "within_lag"
)

// Verdict is a verifier's answer. Reason is a short code, never text from the target.
type Verdict struct {
	Answer   Answer `json:"answer"`
	Reason   string `json:"reason,omitzero"`
	Verifier string `json:"verifier,omitzero"`
	Evidence Digest `json:"evidence,omitzero"`
	// ExternalID and Fields recover what a lost outcome would have held.
	ExternalID string         `json:"external_id,omitzero"`
	Fields     jsontext.Value `json:"fields,omitzero"`
}

// Outcome ends an attempt. A verdict that came quickly rides along.
type Outcome struct {
	Version      int     `json:"version"`
	Attempt      int     `json:"attempt"`
	EffectID     Digest  `json:"effect_id"`
	ActionDigest Digest  `json:"action_digest"`
	Result       Result  `json:"result"`
	Verdict      Verdict `json:"verdict,omitzero"`
}

// Reconciled records what the target said after the given attempt.
type Reconciled struct {
	Version int     `json:"version"`
	Attempt int     `json:"attempt"`
	Verdict Verdict `json:"verdict"`
}

// Prechecked records what the target said, before a version's first attempt,
// about the effects that might make that attempt a repeat.
type Prechecked struct {
	Version int     `json:"version"`
	Verdict Verdict `json:"verdict"`
	// About is the earlier version whose effect ID the verdict concerns.
	About int `json:"about"`
}

// Resolved is one operator's word on a doubt.
type Resolved struct {
	Act
	Happened bool   `json:"happened"`
	Evidence string `json:"evidence"`
}

// Imported records work that an earlier system finished, so that it is not done again.
type Imported struct {
	By           string    `json:"by"`
	ID           string    `json:"id"`
	Kind         string    `json:"kind"`
	ActionDigest Digest    `json:"action_digest"`
	Result       Result    `json:"result"`
	FinishedAt   time.Time `json:"finished_at"`
	// Verification says how the journal's line was checked.
	Verification string    `json:"verification"`
	RetainUntil  time.Time `json:"retain_until,omitzero"`
}
