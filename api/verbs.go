// Package api holds the wire types of every verb. The same JSON goes over NATS
// and HTTP. Every command is safe to send again after a lost reply.
package api

import (
	"strings"

	"countersign.example/countersign/events"
)

// Verb ties a verb's name to its request and reply.
type Verb[Request, Reply any] struct {
	Name    string
	Summary string
}

// The verbs of a review.
var (
	Propose       = Verb[ProposeRequest, Operation]{"propose", "Propose an action"}
	Claim         = Verb[ActRequest, Operation]{"claim", "Show that you are on a review"}
	Approve       = Verb[ActRequest, Operation]{"approve", "Vote for the version that you saw"}
	Reject        = Verb[ActRequest, Operation]{"reject", "Vote against, which ends the review"}
	Edit          = Verb[EditRequest, Operation]{"edit", "Replace the action, voiding all votes"}
	Escalate      = Verb[ActRequest, Operation]{"escalate", "Hand a review to the tier's escalation roles"}
	Cancel        = Verb[ActRequest, Operation]{"cancel", "Withdraw an operation before dispatch"}
	Reopen        = Verb[ReopenRequest, Operation]{"reopen", "Ask again after an operation ended without an effect"}
	ReopenBlocked = Verb[ReopenBlockedRequest, Batch]{"reopen-blocked", "Reopen one page of blocked operations"}
)

// The verbs that read.
var (
	Get      = Verb[Ref, Operation]{"get", "Read an operation"}
	Await    = Verb[AwaitRequest, Operation]{"await", "Wait until an operation needs no more waiting"}
	List     = Verb[ListRequest, Page]{"list", "List operations, oldest first"}
	History  = Verb[HistoryRequest, Timeline]{"history", "Read an operation's events"}
	Export   = Verb[HistoryRequest, Dossier]{"export", "Export an operation with its events, even if deleted"}
	View     = Verb[ViewRequest, SensitiveView]{"view", "Read sensitive content from the host's source, on the record"}
	Lookup   = Verb[LookupRequest, Presence]{"lookup", "Ask the ledger whether an effect happened"}
	Describe = Verb[struct{}, Description]{"describe", "Read your roles and the project's action kinds"}
)

// The verbs of the ledger.
var (
	Begin      = Verb[BeginRequest, Step]{"begin", "Propose if need be, and learn the next step of a caller-run operation"}
	Renew      = Verb[RenewRequest, Step]{"renew", "Extend the lease of your attempt"}
	Finish     = Verb[FinishRequest, Operation]{"finish", "Report the outcome of your attempt"}
	Resolve    = Verb[ResolveRequest, Operation]{"resolve", "Attest whether an effect in doubt happened"}
	Verify     = Verb[Ref, Operation]{"verify", "Have the target asked again now"}
	Compensate = Verb[CompensateRequest, Operation]{"compensate", "Propose the operation that undoes a success"}
	Import     = Verb[ImportRequest, ImportReport]{"import", "Record receipts from an earlier system"}
)

// The verbs of retention.
var (
	Hold       = Verb[HoldRequest, Removal]{"hold", "Start or lift a legal hold on an operation"}
	HoldSource = Verb[HoldSourceRequest, Changed]{"hold-source", "Start or lift a legal hold on a source receipt or subject"}
	Delete     = Verb[ReasonRequest, Removal]{"delete", "Hide an operation behind a tombstone"}
	Purge      = Verb[Ref, Removal]{"purge", "Erase a deleted operation's content"}
	Erase      = Verb[EraseRequest, Erasure]{"erase", "Erase every operation of a source receipt or subject"}
	Close      = Verb[ReasonRequest, Removal]{"close", "End a quarantine"}
)

// The verbs of control.
var (
	Pause           = Verb[PauseRequest, Changed]{"pause", "Pause dispatch, or lift a pause"}
	Apply           = Verb[ApplyRequest, Applied]{"apply", "Change the project's policy and principals"}
	Principals      = Verb[struct{}, PrincipalList]{"principals", "List the project's principals"}
	AddPrincipal    = Verb[events.Principal, Changed]{"principal-add", "Add a principal"}
	RevokePrincipal = Verb[RevokeRequest, Changed]{"principal-revoke", "Revoke a principal for good"}
)

// CommandRoot starts the subject of every command.
const CommandRoot = "countersign.cmd"

// MaxRequest is the largest request body, in bytes.
const MaxRequest = 768 << 10

// RequestLimit is MaxRequest, except that finish takes nearly all that NATS
// carries: an oversized result is dropped, and its outcome is still stored.
func RequestLimit(verb string) int {
	if verb == Finish.Name {
		return 10 * MaxRequest
	}
	return MaxRequest
}

// Caller is an authenticated principal. It comes from a connection or a token, never from a request.
type Caller struct {
	events.Scope
	Name string
}

// Subject is where the caller sends a verb.
func (c Caller) Subject(verb string) string {
	return CommandRoot + "." + c.Tenant + "." + c.Project + "." + c.Name + "." + verb
}

// InboxPrefix is the only prefix under which the caller can receive replies.
func (c Caller) InboxPrefix() string { return "_INBOX." + c.Tenant + "." + c.Project + "." + c.Name }

// ParseSubject is the inverse of Caller.Subject.
func ParseSubject(subject string) (caller Caller, verb string, ok bool) {
	rest, ok := strings.CutPrefix(subject, CommandRoot+".")
	t := strings.Split(rest, ".")
	if !ok || len(t) != 4 {
		return Caller{}, "", false
	}
	return Caller{Scope: events.Scope{Tenant: t[0], Project: t[1]}, Name: t[2]}, t[3], true
}
