package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
)

// list uses the index only to find candidates; what it shows is replayed from the log.
func (c *call) list(ctx context.Context, r api.ListRequest) (api.Page, error) {
	switch {
	case !c.who.Active():
		return api.Page{}, errForbidden("a principal of this project")
	case r.Status != "" && !slices.Contains(events.Statuses(), r.Status):
		return api.Page{}, refuse(api.CodeInvalid, "status: %s is not one of %v", screen.Quote(string(r.Status)), events.Statuses())
	case r.Limit < 0 || r.Limit > api.MaxLimit:
		return api.Page{}, inMember("limit", fmt.Errorf("it is from 1 to %d", api.MaxLimit))
	}
	now := c.Now()
	wanted := func(s events.Standing) bool {
		return (r.Status == "" || s.Status == r.Status) && (r.Kind == "" || s.Kind == r.Kind) &&
			(r.Tier == "" || s.Tier == r.Tier) && (r.Requester == "" || s.Requester == r.Requester) &&
			(!r.Unknown || s.InDoubt(now.UnixMilli())) && c.mightRead(s) &&
			(!r.Decidable || (s.Status.InReview() && s.Requester != c.caller.Name && !slices.Contains(s.Voters, c.caller.Name)))
	}
	found, err := c.tenant.List(ctx, store.ListQuery{
		Project: c.caller.Project, Status: r.Status, Doubts: r.Unknown, OpenOnly: r.Decidable,
		Cursor: r.Cursor, Limit: cmp.Or(r.Limit, api.DefaultLimit), Match: wanted,
	})
	if err != nil {
		return api.Page{}, err
	}
	ops, err := c.tenant.LoadPage(ctx, found)
	page := api.Page{Operations: []api.Brief{}, Cursor: found.Next, Lagging: found.Lagging}
	for _, op := range ops {
		if c.reads(op) && wanted(op.Standing()) && (!r.Decidable || c.decidable(op, now)) {
			page.Operations = append(page.Operations, c.brief(op))
		}
	}
	return page, err
}

// mightRead spares the loading of operations that the caller certainly cannot read.
func (c *call) mightRead(s events.Standing) bool {
	if s.Status == events.StatusTombstoned && s.DoubtAt == 0 {
		return false
	}
	if c.readsAll() || s.Requester == c.caller.Name {
		return true
	}
	tier, _ := c.project.Policy.Tier(s.Tier)
	kind, _ := c.project.Policy.Action(s.Kind)
	return tier.Admits(c.who, false) || tier.Admits(c.who, true) || (kind.RunBy == events.RunByCaller && c.who.Has(policy.RoleExecutor))
}
