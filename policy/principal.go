package policy

import (
	"errors"
	"slices"
	"strconv"

	"github.com/nats-io/nkeys"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

// The built-in roles. A tier or a sensitive view can name others.
const (
	RoleRequester = "requester"
	RoleReviewer  = "reviewer"
	RoleExecutor  = "executor"
	RoleOperator  = "operator"
	RoleAuditor   = "auditor"
	RoleAdmin     = "admin"
)

// Principal is a principal as it stands now. The zero value is a stranger.
type Principal struct {
	events.Principal
	Revoked bool `json:"revoked,omitzero"`
}

// Active reports whether the principal is known, and neither revoked nor disabled.
func (p Principal) Active() bool { return p.Name != "" && !p.Revoked && !p.Disabled }

// Has reports whether the principal is active and holds any of the roles.
func (p Principal) Has(roles ...string) bool {
	return p.Active() && slices.ContainsFunc(roles, func(role string) bool { return slices.Contains(p.Roles, role) })
}

// ConflictedIn reports whether a declared conflict of interest bars its vote on the case.
func (p Principal) ConflictedIn(k Case) bool {
	return slices.ContainsFunc(p.Conflicts, func(c string) bool {
		return c == k.Requester || slices.Contains(k.FormerRequesters, c) || slices.Contains(k.Subjects, c)
	})
}

// CheckPrincipal refuses a bad name or key, and a role that grants nothing, which is most likely misspelt.
func (p *Policy) CheckPrincipal(principal events.Principal) error {
	if err := checkName(principal.Name); err != nil {
		return err
	}
	if principal.Key != "" && !nkeys.IsValidPublicUserKey(principal.Key) {
		return invalid.At(errors.New("the key is not a public user nkey, which starts with U"), "key")
	}
	roles := p.roles()
	for i, role := range principal.Roles {
		if !roles[role] {
			return invalid.At(invalid.Undefined("role", role, roles), "roles", strconv.Itoa(i))
		}
	}
	return nil
}

func (p *Policy) roles() map[string]bool {
	names := []string{RoleRequester, RoleReviewer, RoleExecutor, RoleOperator, RoleAuditor, RoleAdmin}
	for _, t := range p.tiers {
		names = slices.Concat(names, t.Approvers, t.Escalation)
	}
	for _, a := range p.Actions {
		names = append(names, a.Sensitive.Roles...)
	}
	roles := map[string]bool{}
	for _, name := range names {
		roles[name] = true
	}
	return roles
}
