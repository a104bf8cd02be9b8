package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// Ref names an operation by its id, or by the handle that notices carry.
type Ref struct {
	ID     string `json:"id,omitzero"`
	Handle string `json:"handle,omitzero"`
}

// ProposeRequest asks for an action. The id may be left out where the policy derives it.
type ProposeRequest struct {
	Kind   string         `json:"kind"`
	ID     string         `json:"id,omitzero"`
	Action jsontext.Value `json:"action,omitzero"`
	events.Grounds
	// Subjects are references, such as a customer ID, by which erasure finds the operation.
	Subjects []string `json:"subjects,omitempty"`
	// Tier asks for a stricter tier than the rules give.
	Tier string `json:"tier,omitzero"`
	// ResumeToken binds a caller-run operation to a secret that begin must show.
	ResumeToken string `json:"resume_token,omitzero"`
}

// ActRequest is a vote, claim, escalation or cancellation. A vote needs the version.
type ActRequest struct {
	Ref
	Version int    `json:"version,omitzero"`
	Reason  string `json:"reason,omitzero"`
}

// EditRequest replaces the action of the named version.
type EditRequest struct {
	ActRequest
	Action      jsontext.Value `json:"action"`
	ResumeToken string         `json:"resume_token,omitzero"`
}

// ReopenRequest replaces the named version. What it leaves out is carried over.
type ReopenRequest struct {
	ActRequest
	Action jsontext.Value `json:"action,omitzero"`
	events.Grounds
	ResumeToken string `json:"resume_token,omitzero"`
	// Requester takes the operation over if its own may no longer request it.
	Requester string `json:"requester,omitzero"`
}

// ReopenBlockedRequest reopens blocked operations, of one kind or of all.
type ReopenBlockedRequest struct {
	Kind   string `json:"kind,omitzero"`
	Reason string `json:"reason,omitzero"`
	Cursor string `json:"cursor,omitzero"`
	// Requester is as in ReopenRequest.
	Requester string `json:"requester,omitzero"`
}

// MaxWait is the longest that one await waits.
const MaxWait = 5 * time.Minute

// AwaitRequest waits for Timeout, by default 30 s, and then answers as things stand.
type AwaitRequest struct {
	Ref
	Timeout events.Duration `json:"timeout,omitzero"`
}

// Page sizes.
const (
	DefaultLimit = 50
	MaxLimit     = 200
)

// ListRequest selects a page of operations.
type ListRequest struct {
	Status    events.Status `json:"status,omitzero"`
	Kind      string        `json:"kind,omitzero"`
	Tier      string        `json:"tier,omitzero"`
	Requester string        `json:"requester,omitzero"`
	// Unknown selects operations whose outcome is in doubt.
	Unknown bool `json:"unknown,omitzero"`
	// Decidable selects the reviews on which the caller can vote now.
	Decidable bool   `json:"decidable,omitzero"`
	Limit     int    `json:"limit,omitzero"`
	Cursor    string `json:"cursor,omitzero"`
}

// HistoryRequest asks for an operation's events after the given revision.
type HistoryRequest struct {
	Ref
	After int `json:"after,omitzero"`
}

// ViewRequest asks for the sensitive view of an operation.
type ViewRequest struct {
	Ref
	Purpose string `json:"purpose"`
}

// LookupRequest names an effect by its operation's id or by its effect ID.
type LookupRequest struct {
	ID       string        `json:"id,omitzero"`
	EffectID events.Digest `json:"effect_id,omitzero"`
}

// Leases of caller-run attempts.
const (
	DefaultLease = 30 * time.Second
	MinLease     = time.Second
	MaxLease     = time.Hour
)

// MinSecret is the shortest nonce or resume token.
const MinSecret = 16

// BeginRequest starts or continues a caller-run operation. With no action it
// only resumes the operation that has the id.
type BeginRequest struct {
	ProposeRequest
	// Nonce is made up for this attempt and kept in memory only.
	Nonce string          `json:"nonce"`
	Lease events.Duration `json:"lease,omitzero"`
}

// RenewRequest extends the lease of the attempt that was begun with the nonce.
type RenewRequest struct {
	Ref
	Nonce string          `json:"nonce"`
	Lease events.Duration `json:"lease,omitzero"`
}

// FinishRequest reports the outcome of the attempt that was begun with the nonce.
type FinishRequest struct {
	Ref
	Nonce string `json:"nonce"`
	// EffectID, if given, must be the attempt's.
	EffectID events.Digest `json:"effect_id,omitzero"`
	events.Result
}

// ResolveRequest is an operator's word on a doubt.
type ResolveRequest struct {
	ActRequest
	Happened *bool  `json:"happened"`
	Evidence string `json:"evidence"`
}

// CompensateRequest names the operation to undo.
type CompensateRequest struct {
	Ref
	Reason string `json:"reason,omitzero"`
}

// ImportedReceipt is finished work from an earlier system.
type ImportedReceipt struct {
	Scope        string        `json:"scope"`
	Kind         string        `json:"kind"`
	ID           string        `json:"id"`
	ActionDigest events.Digest `json:"action_digest"`
	// Result is kept as the receipt's fields.
	Result jsontext.Value `json:"result,omitzero"`
	Time   time.Time      `json:"time"`
}

// ImportRequest holds up to MaxLimit lines of a journal and the key of their HMACs, which is not stored.
type ImportRequest struct {
	Lines []jsontext.Value `json:"lines"`
	Key   []byte           `json:"key"`
}

// ReasonRequest names an operation and says why.
type ReasonRequest struct {
	Ref
	Reason string `json:"reason,omitzero"`
}

// HoldRequest starts a legal hold or, with Lift, ends it.
type HoldRequest struct {
	ReasonRequest
	Lift bool `json:"lift,omitzero"`
}

// Origin is either the id of a source receipt or a subject.
type Origin struct {
	Source  string `json:"source,omitzero"`
	Subject string `json:"subject,omitzero"`
}

// HoldSourceRequest starts a legal hold on an origin or, with Lift, ends it.
type HoldSourceRequest struct {
	Origin
	Lift bool `json:"lift,omitzero"`
}

// EraseRequest erases all operations of an origin, a page at a time.
type EraseRequest struct {
	Origin
	DryRun bool   `json:"dry_run,omitzero"`
	Cursor string `json:"cursor,omitzero"`
}

// PauseRequest pauses dispatch or, with Lift, lifts that pause.
type PauseRequest struct {
	events.Pause
	Lift bool `json:"lift,omitzero"`
}

// ApplyRequest is a project's policy and principals as its config states them.
type ApplyRequest struct {
	Policy     jsontext.Value     `json:"policy"`
	Principals []events.Principal `json:"principals,omitempty"`
	DryRun     bool               `json:"dry_run,omitzero"`
}

// RevokeRequest ends a principal.
type RevokeRequest struct {
	Name        string `json:"name"`
	Compromised bool   `json:"compromised,omitzero"`
}
