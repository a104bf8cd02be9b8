package api

import "countersign.example/countersign/events"

// The verbs of recovery mode, which a project enters when its log has lost events.
var (
	RecoveryStatus  = Verb[RecoveryRequest, RecoveryReport]{"recovery-status", "Read the state of a recovery, and one page of what it holds"}
	RecoveryConfirm = Verb[struct{}, Changed]{"recovery-confirm", "Confirm that the principals and policy are right after a loss"}
	RecoveryRelease = Verb[ReleaseRequest, Operation]{"recovery-release", "Release a held operation, to be checked at its target and then run"}
	RecoveryEnd     = Verb[struct{}, Changed]{"recovery-end", "Stop checking new operations at their targets"}
)

// RecoveryRequest asks for a page of held operations.
type RecoveryRequest struct {
	Cursor string `json:"cursor,omitzero"`
}

// RecoveryReport is a project's latest recovery, if it ever had one.
type RecoveryReport struct {
	Recovery events.Recovery `json:"recovery,omitzero"`
	// Principals are for the operator to confirm.
	Principals []Principal     `json:"principals,omitempty"`
	Held       []HeldOperation `json:"held"`
	Cursor     string          `json:"cursor,omitzero"`
}

// HeldOperation is an operation that a recovery keeps from running.
type HeldOperation struct {
	Brief
	// Hold is awaiting_confirmation, awaiting_release or awaiting_check.
	Hold string `json:"hold"`
	// Check is the target's answer so far.
	Check events.Verdict `json:"check,omitzero"`
}

// ReleaseRequest releases one operation.
type ReleaseRequest struct {
	ReasonRequest
	// Unchecked attests that the effect did not happen, after a check that could not say. It needs a reason.
	Unchecked bool `json:"unchecked,omitzero"`
}
