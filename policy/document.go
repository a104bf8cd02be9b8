// Package policy decides who may do what: which rule and tier an action gets,
// who may vote on it, and whether its authority still stands.
//
// Nothing is allowed by omission. An unlisted action, an action that no rule
// matches and a rule that errs are all denied, and a revocation is never undone.
// The package reads no clock; its only I/O is a call to a host's Authority.
package policy

import (
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// Document is a project's policy as its author writes it and as the log stores it.
type Document struct {
	Tiers      map[string]Tier   `json:"tiers,omitempty" yaml:"tiers"`
	Actions    map[string]Action `json:"actions,omitempty" yaml:"actions"`
	Separation Separation        `json:"separation,omitzero" yaml:"separation"`
	Lifecycle  Lifecycle         `json:"lifecycle,omitzero" yaml:"lifecycle"`
	// RunAudit makes the reconciler settle a caller-run effect only if its run's journal agrees with the target.
	RunAudit bool `json:"run_audit,omitzero" yaml:"run_audit"`
}

// DefaultTier governs every rule that names no tier. A document may define it;
// otherwise it has a quorum of one, a day to expiry and no retention.
const DefaultTier = "default"

// Tier is a level of risk.
type Tier struct {
	Quorum        int             `json:"quorum" yaml:"quorum"`
	Expires       events.Duration `json:"expires,omitzero" yaml:"expires"`
	Retention     events.Duration `json:"retention,omitzero" yaml:"retention"`
	EscalateAfter events.Duration `json:"escalate_after,omitzero" yaml:"escalate_after"`
	// Approvers are the roles that vote; the default is the reviewer role.
	Approvers []string `json:"approvers,omitempty" yaml:"approvers"`
	// Escalation are the roles that vote after an escalation; the default is Approvers.
	Escalation []string `json:"escalation,omitempty" yaml:"escalation"`
	// Resolvers is how many operators it takes to end a doubt; the default is one.
	Resolvers int `json:"resolvers,omitzero" yaml:"resolvers"`
	// Rank orders tiers by strictness; the default is the quorum.
	Rank                int  `json:"rank,omitzero" yaml:"rank"`
	RequireVerifier     bool `json:"require_verifier,omitzero" yaml:"require_verifier"`
	RequireCompensation bool `json:"require_compensation,omitzero" yaml:"require_compensation"`
}

// Action governs one kind of action.
type Action struct {
	Description string         `json:"description,omitzero" yaml:"description"`
	RunBy       events.RunBy   `json:"run_by,omitzero" yaml:"run_by"`
	Schema      jsontext.Value `json:"schema,omitzero" yaml:"schema"`
	// ID and Summary are templates over the action.
	ID      string `json:"id,omitzero" yaml:"id"`
	Summary string `json:"summary,omitzero" yaml:"summary"`
	// MCPCallerIDs offers the kind as an MCP tool although its id is not derived.
	MCPCallerIDs bool         `json:"mcp_caller_ids,omitzero" yaml:"mcp_caller_ids"`
	Rules        []Rule       `json:"rules,omitempty" yaml:"rules"`
	Sensitive    Sensitive    `json:"sensitive,omitzero" yaml:"sensitive"`
	Compensation Compensation `json:"compensation,omitzero" yaml:"compensation"`
}

// Decision is what a rule says.
type Decision string

// The three decisions.
const (
	Allow  Decision = "allow"
	Review Decision = "review"
	Deny   Decision = "deny"
)

// Rule decides the actions that match it. The first rule that matches wins.
type Rule struct {
	// Name stands for the rule in the log; the default is "<kind>#<position>".
	Name   string   `json:"name,omitzero" yaml:"name"`
	When   string   `json:"when,omitzero" yaml:"when"`
	Then   Decision `json:"then" yaml:"then"`
	Tier   string   `json:"tier,omitzero" yaml:"tier"`
	Budget *Limit   `json:"budget,omitzero" yaml:"budget"`
}

// Limit bounds what an allow rule lets through in any one window.
type Limit struct {
	Count int     `json:"count,omitzero" yaml:"count"`
	Sum   float64 `json:"sum,omitzero" yaml:"sum"`
	// Of is the expression whose values Sum bounds.
	Of     string          `json:"of,omitzero" yaml:"of"`
	Window events.Duration `json:"window" yaml:"window"`
	// Per is an expression; each of its values has a budget of its own.
	Per string `json:"per,omitzero" yaml:"per"`
	// Tier reviews what exceeds the budget; the default is the rule's tier.
	Tier string `json:"tier,omitzero" yaml:"tier"`
}

// Sensitive opens the sensitive view to the listed roles. With none it is off.
type Sensitive struct {
	Roles []string        `json:"roles,omitempty" yaml:"roles"`
	TTL   events.Duration `json:"ttl,omitzero" yaml:"ttl"`
}

// Compensation says how to undo an action: with one of Kind, which the expression Action builds.
type Compensation struct {
	Kind   string `json:"kind" yaml:"kind"`
	Action string `json:"action" yaml:"action"`
}

// Separation says which duties one principal may combine. Nobody approves their own request.
type Separation struct {
	EditorMayApprove       bool `json:"editor_may_approve,omitzero" yaml:"editor_may_approve"`
	ApproverMayExecute     bool `json:"approver_may_execute,omitzero" yaml:"approver_may_execute"`
	RequesterMayNotExecute bool `json:"requester_may_not_execute,omitzero" yaml:"requester_may_not_execute"`
}

// Erasure is how far an erasure goes.
type Erasure string

// The two kinds of erasure. Tombstone is the default.
const (
	Tombstone Erasure = "tombstone"
	Purge     Erasure = "purge"
)

// Lifecycle is a project's rule for how long operations are kept. The zero value is no rule.
type Lifecycle struct {
	MaxRetention     events.Duration `json:"max_retention,omitzero" yaml:"max_retention"`
	DefaultRetention events.Duration `json:"default_retention,omitzero" yaml:"default_retention"`
	DenyExport       bool            `json:"deny_export,omitzero" yaml:"deny_export"`
	Erase            Erasure         `json:"erase,omitzero" yaml:"erase"`
}
