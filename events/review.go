package events

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Pin fixes one version of a document: a policy, a rule set, a piece of evidence.
type Pin struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	Digest  Digest `json:"digest"`
}

// SourceReceipt names the upstream decision or case that a proposal came from.
type SourceReceipt struct {
	ID     string `json:"id"`
	Digest Digest `json:"digest"`
}

// Correlation ties an operation to the agent run that asked for it.
type Correlation struct {
	Run      string `json:"run,omitzero"`
	Thread   string `json:"thread,omitzero"`
	Trace    string `json:"trace,omitzero"`
	ToolCall string `json:"tool_call,omitzero"`
}

// RunBy says who calls the target.
type RunBy string

// The two ways to run an effect.
const (
	RunByWorker RunBy = "worker"
	RunByCaller RunBy = "caller"
)

// Terms are what the policy fixed for one proposal version.
type Terms struct {
	Policy Pin    `json:"policy"`
	Rule   string `json:"rule"`
	Tier   string `json:"tier"`
	// Quorum is zero when a rule allows the action without review.
	Quorum     int       `json:"quorum"`
	Resolvers  int       `json:"resolvers"`
	RunBy      RunBy     `json:"run_by"`
	ExpiresAt  time.Time `json:"expires_at"`
	EscalateAt time.Time `json:"escalate_at,omitzero"`
}

// Draft is the part of a proposal that an edit replaces.
type Draft struct {
	Version      int            `json:"version"`
	By           string         `json:"by"`
	Action       jsontext.Value `json:"action"`
	ActionDigest Digest         `json:"action_digest"`
	EffectID     Digest         `json:"effect_id"`
	Summary      string         `json:"summary,omitzero"`
	Terms        Terms          `json:"terms"`
	TokenDigest  Digest         `json:"token_digest,omitzero"`
	Reason       string         `json:"reason,omitzero"`
}

// Grounds are what a proposal rests on. Only a reopening replaces them.
type Grounds struct {
	Presentation jsontext.Value `json:"presentation,omitzero"`
	Source       SourceReceipt  `json:"source_receipt,omitzero"`
	Evidence     []Pin          `json:"evidence,omitempty"`
	Correlation  Correlation    `json:"correlation,omitzero"`
}

// Proposed starts an operation.
type Proposed struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Draft
	Grounds
	Subjects []string `json:"subjects,omitempty"`
	// RetainUntil is zero when the policy pins no retention; then there is no purge.
	RetainUntil time.Time `json:"retain_until,omitzero"`
	// Compensates is the id of the operation that this one undoes.
	Compensates string `json:"compensates,omitzero"`
}

// Edited adds a version and voids every earlier vote.
type Edited struct{ Draft }

// Reopened asks again after an operation ended without an effect.
type Reopened struct {
	Draft
	Grounds
	RetainUntil time.Time `json:"retain_until,omitzero"`
	// Requester, if set, takes over from one who may no longer request it.
	Requester string `json:"requester,omitzero"`
}

// Act is one person's act on one proposal version.
type Act struct {
	Version int    `json:"version"`
	By      string `json:"by"`
	Reason  string `json:"reason,omitzero"`
}

// Claimed shows who is looking at a review.
type Claimed struct{ Act }

// Approved is one vote in favour.
type Approved struct{ Act }

// Rejected is one vote against, which ends the review.
type Rejected struct{ Act }

// Canceled withdraws an operation before dispatch.
type Canceled struct{ Act }

// Escalated hands a review to the tier's escalation roles. A timer leaves By empty.
type Escalated struct{ Act }

// Expired records that a version ran out of time.
type Expired struct {
	Version int `json:"version"`
}

// Cause says why authority was denied.
type Cause string

// The causes of a block.
const (
	CausePolicyReplaced      Cause = "policy_replaced"
	CauseActionWithdrawn     Cause = "action_withdrawn"
	CauseRequesterIneligible Cause = "requester_ineligible"
	CauseApproverIneligible  Cause = "approver_ineligible"
	CauseAuthorityRefused    Cause = "authority_refused"
	CauseAlreadyHappened     Cause = "already_happened"
	// CauseResendUnsafe: the dedupe window closed, the approval expired or the target changed before a resend began.
	CauseResendUnsafe Cause = "resend_unsafe"
)

// Denied blocks a version whose authority has gone.
type Denied struct {
	Version    int    `json:"version"`
	Cause      Cause  `json:"cause"`
	Principal  string `json:"principal,omitzero"`
	ControlSeq uint64 `json:"control_seq,omitzero"`
}
