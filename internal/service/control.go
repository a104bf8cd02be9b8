package service

import (
	"context"
	"maps"
	"slices"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/policy"
)

// changeControl stores a control event. The caller's role is checked against the
// very state that the event follows, so a revoked admin cannot slip one in.
func (c *call) changeControl(ctx context.Context, role string, decide func() (events.Event, error)) (api.Changed, error) {
	var changed bool
	_, err := c.tenant.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
		changed = false
		if err := c.identifyUnder(ctx, control); err != nil {
			return nil, err
		}
		if err := c.needs(role); err != nil {
			return nil, err
		}
		event, err := decide()
		if event == nil || err != nil {
			return nil, err
		}
		_, err = c.preview(event)
		changed = err == nil
		return event, err
	})
	return api.Changed{Changed: changed}, err
}

// preview refuses an event that is invalid or would leave nobody able to undo it.
func (c *call) preview(event events.Event) (*policy.Control, error) {
	after, err := c.control.Preview(event)
	if err != nil {
		return nil, refuse(api.CodeInvalid, "%v", err)
	}
	principals := slices.Collect(maps.Values(after.Project(c.caller.Project).Principals))
	admin := slices.ContainsFunc(principals, func(p policy.Principal) bool {
		return p.Has(policy.RoleAdmin) && (p.Key != "" || p.Name == c.caller.Name)
	})
	if !admin && c.Gate.Outside == nil && c.who.Has(policy.RoleAdmin) {
		return nil, refuse("last_admin", "the project would have no admin with credentials; first add one with `principal add`")
	}
	return after, nil
}

func (c *call) pause(ctx context.Context, r api.PauseRequest) (api.Changed, error) {
	return c.changeControl(ctx, policy.RoleOperator, func() (events.Event, error) {
		// A misspelt name would pause nothing while the operator believes that it has.
		_, listed := c.project.Policy.Action(r.Kind)
		_, known := c.project.Principals[r.Requester]
		switch {
		case c.project.Pauses[r.Pause] != r.Lift:
			return nil, nil
		case !r.Lift && r.Kind != "" && !listed:
			return nil, refuse(api.CodeInvalid, "kind: the policy lists no action kind %s", screen.Quote(r.Kind))
		case !r.Lift && r.Requester != "" && !known:
			return nil, refuse(api.CodeInvalid, "requester: there is no principal %s", screen.Quote(r.Requester))
		}
		return events.PauseSet{By: c.caller.Name, Project: c.caller.Project, Pause: r.Pause, Paused: !r.Lift}, nil
	})
}

func (c *call) holdSource(ctx context.Context, r api.HoldSourceRequest) (api.Changed, error) {
	return c.changeControl(ctx, policy.RoleOperator, func() (events.Event, error) {
		ref, err := c.originRef(r.Origin)
		if err != nil || c.project.SourceHolds[ref] != r.Lift {
			return nil, err
		}
		return events.SourceHoldSet{By: c.caller.Name, Project: c.caller.Project, Ref: ref, Held: !r.Lift}, nil
	})
}

// diff is the event that sets a policy and principals, or nil if they already stand so.
func (c *call) diff(doc *policy.Document, principals []events.Principal) (events.Event, error) {
	applied, err := c.control.Diff(c.caller.Name, c.caller.Project, doc, principals)
	switch {
	case err != nil:
		return nil, refuse(api.CodeInvalid, "%v", err)
	case applied == nil:
		return nil, nil
	}
	return *applied, nil
}

func (c *call) addPrincipal(ctx context.Context, p events.Principal) (api.Changed, error) {
	return c.changeControl(ctx, policy.RoleAdmin, func() (events.Event, error) {
		old, exists := c.project.Principals[p.Name]
		switch {
		case old.Revoked:
			return nil, refuse(api.CodeConflict, "that principal was revoked, and its name cannot be used again")
		case exists && old.Key != "" && old.Key != p.Key:
			return nil, refuse(api.CodeConflict, "that principal exists; change its roles with apply, or revoke it and add another")
		case old.SignsIn(): // Diff refuses the key, and says why.
		case exists && len(p.Roles) > 0 && !slices.Equal(slices.Sorted(slices.Values(p.Roles)), slices.Sorted(slices.Values(old.Roles))):
			return nil, refuse(api.CodeConflict, "that principal exists with other roles; change them with apply")
		case exists: // One that apply brought in gets its key, and nothing else changes.
			p.Roles, p.Conflicts, p.Disabled = old.Roles, old.Conflicts, old.Disabled
		case len(p.Roles) == 0:
			return nil, inMember("roles", errMissing)
		}
		return c.diff(nil, []events.Principal{p})
	})
}

func (c *call) revokePrincipal(ctx context.Context, r api.RevokeRequest) (api.Changed, error) {
	return c.changeControl(ctx, policy.RoleAdmin, func() (events.Event, error) {
		switch p, exists := c.project.Principals[r.Name]; {
		case !exists && (c.Gate.Outside == nil || events.CheckName(r.Name) != nil):
			return nil, refuse(api.CodeInvalid, "name: there is no principal %s", screen.Quote(r.Name))
		case p.Revoked:
			return nil, nil
		}
		return events.PrincipalRevoked{By: c.caller.Name, Project: c.caller.Project, Name: r.Name, Compromised: r.Compromised}, nil
	})
}

func (c *call) principals(context.Context, struct{}) (list api.PrincipalList, err error) {
	if !c.who.Has(policy.RoleAdmin, policy.RoleAuditor) {
		return list, errForbidden("an admin or an auditor")
	}
	return api.PrincipalList{Principals: c.principalList()}, nil
}

func (c *call) principalList() (list []api.Principal) {
	for _, name := range slices.Sorted(maps.Keys(c.project.Principals)) {
		p := c.project.Principals[name]
		list = append(list, api.Principal{Principal: p.Principal, Revoked: p.Revoked})
	}
	return list
}

func (c *call) describe(context.Context, struct{}) (api.Description, error) {
	if !c.who.Active() {
		return api.Description{}, errForbidden("a principal of this project")
	}
	p := c.project.Policy
	d := api.Description{
		Scope: c.caller.Scope, Principal: c.caller.Name, Roles: c.who.Roles,
		Tiers: slices.Sorted(maps.Keys(p.Tiers)), Pauses: slices.Collect(maps.Keys(c.project.Pauses)),
	}
	for _, kind := range p.Kinds() {
		a, _ := p.Action(kind)
		d.Actions = append(d.Actions, api.ActionKind{
			Kind: kind, Description: a.Description, Schema: a.Schema, RunBy: a.RunBy, DerivedID: a.ID != "", OwnID: a.MCPCallerIDs,
			Compensable: a.Compensation.Kind != "", SensitiveViews: c.Source != nil && c.who.Has(a.Sensitive.Roles...),
		})
	}
	return d, nil
}
