package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

// MaxQuorum bounds a tier's votes and its resolvers.
const MaxQuorum = 16

const defaultExpiry = events.Duration(24 * time.Hour)

// withDefaults fills what the author left out. Rank stays, because a stated rank says more.
func (t Tier) withDefaults() Tier {
	t.Expires = cmp.Or(t.Expires, defaultExpiry)
	t.Resolvers = cmp.Or(t.Resolvers, 1)
	if len(t.Approvers) == 0 {
		t.Approvers = []string{RoleReviewer}
	}
	if len(t.Escalation) == 0 {
		t.Escalation = t.Approvers
	}
	return t
}

func (t Tier) validate(l Lifecycle) error {
	switch {
	case t.Quorum < 1 || t.Quorum > MaxQuorum:
		return invalid.At(fmt.Errorf("a tier needs a quorum from 1 to %d", MaxQuorum), "quorum")
	case t.Resolvers < 1 || t.Resolvers > MaxQuorum:
		return invalid.At(fmt.Errorf("resolvers is a number from 1 to %d", MaxQuorum), "resolvers")
	case t.Rank < 0:
		return invalid.At(errors.New("a rank is a number above zero"), "rank")
	case t.EscalateAfter >= t.Expires:
		return invalid.At(fmt.Errorf("the review would expire first; escalate in less than %s", t.Expires), "escalate_after")
	}
	if retention := l.retention(t); retention != 0 && retention < t.Expires {
		return invalid.At(fmt.Errorf("retention (%s) ends before expiry (%s); lengthen the retention or shorten expires",
			retention, t.Expires), "retention")
	}
	return cmp.Or(invalid.At(checkNames(t.Approvers), "approvers"), invalid.At(checkNames(t.Escalation), "escalation"))
}

func (t Tier) rank() int { return cmp.Or(t.Rank, t.Quorum) }

// replaces reports whether t's voters can stand in for other's. A larger quorum
// alone must not let a requester route around the roles that a tier names.
func (t Tier) replaces(other Tier) bool {
	if t.Rank != 0 && other.Rank != 0 || slices.Contains(other.Approvers, RoleReviewer) {
		return true
	}
	return !slices.ContainsFunc(t.Approvers, func(role string) bool { return !slices.Contains(other.Approvers, role) })
}

// Admits reports whether the principal may vote now. An escalation hands the
// review from the approver roles to the escalation roles.
func (t Tier) Admits(p Principal, escalated bool) bool {
	if escalated {
		return p.Has(t.Escalation...)
	}
	return p.Has(t.Approvers...)
}

// Tier returns a tier with its defaults filled in. One that is not defined admits nobody.
func (p *Policy) Tier(name string) (Tier, bool) {
	t, ok := p.tiers[name]
	return t, ok
}

// Floor is the least tier for the version that follows one with these terms,
// to pass to Judge. If their tier has gone it is the nearest that is no laxer.
func (p *Policy) Floor(previous events.Terms) string {
	if previous.Quorum == 0 {
		return ""
	}
	if _, ok := p.tiers[previous.Tier]; ok {
		return previous.Tier
	}
	names := slices.Sorted(maps.Keys(p.tiers))
	slices.SortStableFunc(names, func(a, b string) int { return p.tiers[a].rank() - p.tiers[b].rank() })
	for _, name := range names {
		if p.tiers[name].Quorum >= previous.Quorum {
			return name
		}
	}
	return names[len(names)-1]
}

// Stricter returns asked if it outranks base, and otherwise base. The empty name is laxer than any tier.
func (p *Policy) Stricter(base, asked string) (string, error) {
	if asked == "" {
		return base, nil
	}
	a, ok := p.tiers[asked]
	b := p.tiers[base]
	switch {
	case !ok && events.CheckName(asked) != nil:
		return "", refuse(ErrTier, "the tier is not defined")
	case !ok:
		return "", refuse(ErrTier, "%v", invalid.Undefined("tier", asked, p.tiers))
	case base == "":
		return asked, nil
	case a.rank() <= b.rank():
		return base, nil
	case !a.replaces(b):
		return "", refuse(ErrTier, "tier %q has other approvers than %q and cannot replace it, unless the policy gives both a rank", asked, base)
	}
	return asked, nil
}
