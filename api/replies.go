package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// Page is part of a list. It can be short and still have a cursor.
type Page struct {
	Operations []Brief `json:"operations"`
	Cursor     string  `json:"cursor,omitzero"`
	// Lagging warns that operations which ended lately may be missing.
	Lagging bool `json:"lagging,omitzero"`
}

// Entry is one verified event.
type Entry struct {
	AuditID  string         `json:"audit_id"`
	Revision int            `json:"revision"`
	Type     events.Type    `json:"type"`
	Time     time.Time      `json:"time"`
	Status   events.Status  `json:"status"`
	Seq      uint64         `json:"seq"`
	Hash     events.Digest  `json:"hash"`
	Event    jsontext.Value `json:"event"`
}

// Timeline is an operation's events, oldest first.
type Timeline struct {
	Events []Entry `json:"events"`
	// More says that the rest did not fit: ask again after the last revision.
	More bool `json:"more,omitzero"`
}

// Dossier is all that is stored about an operation.
type Dossier struct {
	Operation Operation `json:"operation"`
	Timeline
}

// SensitiveView is content from the host's source. Discard it at ExpiresAt.
type SensitiveView struct {
	Content   jsontext.Value `json:"content"`
	ExpiresAt time.Time      `json:"expires_at"`
}

// Presence is the ledger's answer on whether an effect happened.
type Presence struct {
	Answer   events.Answer `json:"answer"`
	Verified bool          `json:"verified"`
	Handle   string        `json:"handle,omitzero"`
	Receipt  events.Result `json:"receipt,omitzero"`
}

// Step answers begin. Only when Next is NextRun may the caller make the call, with this Action and EffectID.
type Step = Operation

// ActionKind describes one kind of action to those who may propose it.
type ActionKind struct {
	Kind        string         `json:"kind"`
	Description string         `json:"description,omitzero"`
	Schema      jsontext.Value `json:"schema,omitzero"`
	RunBy       events.RunBy   `json:"run_by"`
	DerivedID   bool           `json:"derived_id"`
	// OwnID says that a model may choose the id although the policy derives none.
	OwnID          bool `json:"own_id,omitzero"`
	Compensable    bool `json:"compensable,omitzero"`
	SensitiveViews bool `json:"sensitive_views,omitzero"`
}

// Description is the caller's view of the project.
type Description struct {
	events.Scope
	Principal string         `json:"principal"`
	Roles     []string       `json:"roles"`
	Actions   []ActionKind   `json:"actions"`
	Tiers     []string       `json:"tiers"`
	Pauses    []events.Pause `json:"pauses,omitempty"`
}

// Item is what a bulk verb did to one operation.
type Item struct {
	Ref
	Status events.Status `json:"status,omitzero"`
	Error  *Error        `json:"error,omitzero"`
}

// Batch reports one page of a bulk verb. Send the cursor back to go on.
type Batch struct {
	Items  []Item `json:"items"`
	Cursor string `json:"cursor,omitzero"`
}

// Erasure reports one page of an erasure, by handle only.
type Erasure struct {
	Batch
	// Purges says whether the lifecycle rule purges, or only adds tombstones.
	Purges bool `json:"purges"`
	DryRun bool `json:"dry_run,omitzero"`
}

// Removal is the retention state of an operation, without its content.
type Removal struct {
	Handle      string        `json:"handle"`
	Status      events.Status `json:"status"`
	Held        bool          `json:"held"`
	Purged      bool          `json:"purged"`
	RetainUntil time.Time     `json:"retain_until,omitzero"`
}

// ImportReport counts the lines of a journal by what became of them.
type ImportReport struct {
	Imported int `json:"imported"`
	Foreign  int `json:"foreign"`
	Finished int `json:"finished"`
	// Refused lines were not imported. Line counts from 1.
	Refused []RefusedLine `json:"refused,omitempty"`
}

// RefusedLine is a line of a journal and the reason it was not imported.
type RefusedLine struct {
	Line  int    `json:"line"`
	Error *Error `json:"error"`
}

// Changed answers a control verb; it is false when things already stood so.
type Changed struct {
	Changed bool `json:"changed"`
}

// Applied answers apply.
type Applied struct {
	Changed bool `json:"changed"`
	DryRun  bool `json:"dry_run,omitzero"`
	// BlockCount is how many open operations the change blocks; Blocks lists up to MaxLimit of them.
	BlockCount int    `json:"block_count"`
	Blocks     []Item `json:"blocks,omitempty"`
	// Unlisted are active principals that the request left out. Only a revocation ends one.
	Unlisted []string `json:"unlisted,omitempty"`
}

// Principal is a principal and whether it was revoked.
type Principal struct {
	events.Principal
	Revoked bool `json:"revoked,omitzero"`
}

// PrincipalList is a project's principals by name.
type PrincipalList struct {
	Principals []Principal `json:"principals"`
}
