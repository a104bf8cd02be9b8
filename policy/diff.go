package policy

import (
	"cmp"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

// Diff returns the event that gives a project this policy and these principals,
// or nil if it has them. A nil doc keeps the policy. Principals that are revoked
// or not listed stay as they are, and one listed without a key keeps its key.
func (c *Control) Diff(by, project string, doc *Document, principals []events.Principal) (*events.Applied, error) {
	if err := checkName(project); err != nil {
		return nil, err
	}
	current := c.Project(project)
	applied, policy := events.Applied{By: by, Project: project}, current.Policy
	var err error
	if doc != nil {
		if policy, err = Compile(*doc); err != nil {
			return nil, invalid.At(err, "policy")
		}
	}
	if policy.Digest != current.Policy.Digest {
		if applied.Policy, err = json.Marshal(doc, json.Deterministic(true)); err != nil {
			return nil, err
		}
	}
	for _, p := range principals {
		old := current.Principals[p.Name]
		p.Key, p.SignIn = cmp.Or(p.Key, old.Key), old.SignIn
		if old.SignsIn() && !old.Revoked {
			if p.Key != "" || len(p.Roles) > 0 {
				return nil, invalid.At(errors.New("this person signs in and has the roles of their groups; give only conflicts or disabled"), "principals", p.Name)
			}
			p.Roles = old.Roles
		}
		if old.Revoked || samePrincipal(p, old.Principal) {
			continue
		}
		if err := policy.CheckPrincipal(p); err != nil {
			return nil, invalid.At(err, "principals", p.Name)
		}
		applied.Principals = append(applied.Principals, p)
	}
	if applied.Policy == nil && applied.Principals == nil {
		return nil, nil
	}
	return &applied, nil
}

// Preview is the state that an event would lead to, for a dry run.
func (c *Control) Preview(e events.Event) (*Control, error) {
	return c.Apply(events.Record{Revision: c.Revision + 1, Prev: c.Head, Link: events.Link{Seq: c.Seq + 1}, Event: e})
}

// Unlisted names the active principals that a config leaves out. Applying it does not remove them.
func (p *Project) Unlisted(listed []events.Principal) []string {
	var names []string
	for name, principal := range p.Principals {
		if principal.Active() && !principal.SignsIn() && !slices.ContainsFunc(listed, func(l events.Principal) bool { return l.Name == name }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func samePrincipal(a, b events.Principal) bool {
	return a.Name == b.Name && a.Key == b.Key && a.Disabled == b.Disabled && sameSet(a.Roles, b.Roles) && sameSet(a.Conflicts, b.Conflicts)
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
