package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// Next is what the requester or executor should do about an operation.
type Next string

// The next steps.
const (
	// NextWait: a review, a worker or a retry is under way.
	NextWait Next = "wait"
	// NextRun: from begin, make the call now; elsewhere, call begin.
	NextRun Next = "run"
	// NextSkip: the effect has happened; use the receipt.
	NextSkip Next = "skip"
	// NextVerify: the effect may have happened. Do not repeat it.
	NextVerify Next = "verify"
	// NextStop: the effect will not happen unless the operation is reopened.
	NextStop Next = "stop"
)

// Vote is one person's decision on the current version.
type Vote struct {
	By       string    `json:"by"`
	Approves bool      `json:"approves"`
	Reason   string    `json:"reason,omitzero"`
	At       time.Time `json:"at"`
}

// Brief is what a list shows of an operation.
type Brief struct {
	ID        string        `json:"id"`
	Handle    string        `json:"handle"`
	Kind      string        `json:"kind"`
	Status    events.Status `json:"status"`
	Version   int           `json:"version"`
	Summary   string        `json:"summary,omitzero"`
	Requester string        `json:"requester,omitzero"`
	Tier      string        `json:"tier,omitzero"`
	Quorum    int           `json:"quorum"`
	Approvals int           `json:"approvals"`
	Claimant  string        `json:"claimant,omitzero"`
	// EffectID is the current version's, unless an earlier one is in doubt or turned out to have happened.
	EffectID events.Digest      `json:"effect_id"`
	Outcome  events.OutcomeKind `json:"outcome"`
	// Verified is true only after a verifier's present.
	Verified bool `json:"verified"`
	// Attested is "happened" or "did_not_happen" where operators settled a doubt.
	Attested string `json:"attested,omitzero"`
	Next     Next   `json:"next"`
	// Advice says in a sentence where things stand and what to do.
	Advice string `json:"advice"`
	// Settled is true when waiting will bring nothing more unless someone acts.
	Settled bool `json:"settled"`
	// Confirmed is true when the effect happened and needs no further verification.
	Confirmed bool      `json:"confirmed"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// UnknownSince is set while the outcome is in doubt.
	UnknownSince time.Time `json:"unknown_since,omitzero"`
}

// Operation is an operation at its current version.
type Operation struct {
	Brief
	Action       jsontext.Value `json:"action"`
	ActionDigest events.Digest  `json:"action_digest,omitzero"`
	events.Grounds
	Subjects []string     `json:"subjects,omitempty"`
	Policy   events.Pin   `json:"policy,omitzero"`
	Rule     string       `json:"rule,omitzero"`
	RunBy    events.RunBy `json:"run_by,omitzero"`
	// EditedBy is set when the action is no longer the one first proposed.
	EditedBy string `json:"edited_by,omitzero"`
	Votes    []Vote `json:"votes,omitempty"`
	// Reason is the one given for the rejection, cancellation or edit.
	Reason      string         `json:"reason,omitzero"`
	Blocked     events.Denied  `json:"blocked,omitzero"`
	TokenBound  bool           `json:"token_bound,omitzero"`
	Attempts    int            `json:"attempts"`
	LeaseUntil  time.Time      `json:"lease_until,omitzero"`
	Receipt     events.Result  `json:"receipt,omitzero"`
	Verdict     events.Verdict `json:"verdict,omitzero"`
	Resolutions []Resolution   `json:"resolutions,omitempty"`
	// Contradicted is true when a late outcome or verdict disagreed with how the effect was settled.
	Contradicted bool `json:"contradicted,omitzero"`
	// Imported says how a receipt from an earlier system was checked.
	Imported    string    `json:"imported,omitzero"`
	Compensates string    `json:"compensates,omitzero"`
	Held        bool      `json:"held,omitzero"`
	RetainUntil time.Time `json:"retain_until,omitzero"`
	Revision    int       `json:"revision"`
	UpdatedAt   time.Time `json:"updated_at,omitzero"`
}

// Resolution is one operator's word on a doubt.
type Resolution = events.Resolved
