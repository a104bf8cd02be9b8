package service

import (
	"context"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

func (c *call) apply(ctx context.Context, r api.ApplyRequest) (reply api.Applied, err error) {
	if err := c.needs(policy.RoleAdmin); err != nil {
		return reply, err
	}
	if r.Policy.Kind() != '{' {
		return reply, inMember("policy", errMissing)
	}
	var doc policy.Document
	if err := json.Unmarshal(r.Policy, &doc, json.RejectUnknownMembers(true)); err != nil {
		return reply, badRequest(err)
	}
	reply = api.Applied{DryRun: r.DryRun, Unlisted: c.project.Unlisted(r.Principals)}
	event, err := c.diff(&doc, r.Principals)
	if event == nil {
		return reply, err
	}
	after, err := c.preview(event)
	if err != nil {
		return reply, err
	}
	reply.Changed = true
	if reply.Blocks, reply.BlockCount, err = c.blockedUnder(ctx, after); err != nil || r.DryRun {
		return reply, err
	}
	changed, err := c.changeControl(ctx, policy.RoleAdmin, func() (events.Event, error) { return c.diff(&doc, r.Principals) })
	reply.Changed = changed.Changed
	return reply, err
}

// blockedUnder counts the open operations that would lose their authority, and lists the first of them.
func (c *call) blockedUnder(ctx context.Context, after *policy.Control) (items []api.Item, count int, err error) {
	if err := c.tenant.CatchUp(ctx); err != nil {
		return nil, 0, err
	}
	next := after.Project(c.caller.Project)
	altered := func(name string) bool { return !reflect.DeepEqual(c.project.Principals[name], next.Principals[name]) }
	var suspects []projections.Row
	c.tenant.EachOpen(func(row projections.Row) bool {
		s := row.Standing
		if row.Address.Scope != c.caller.Scope || s.Policy == "" {
			return true
		}
		pin, listed := next.Policy.Pin(s.Kind, s.Tier)
		switch replaced := !listed || review.PolicyMark(pin) != s.Policy; {
		case replaced && len(suspects) >= api.MaxLimit:
			count++ // Certain without loading it.
		case replaced || altered(s.Requester) || slices.ContainsFunc(s.Voters, altered):
			suspects = append(suspects, row)
		}
		return true
	})
	for rows := range slices.Chunk(suspects, api.MaxLimit) {
		ops, err := c.tenant.LoadPage(ctx, store.Page{Rows: rows})
		if err != nil {
			return nil, 0, err
		}
		for _, op := range slices.DeleteFunc(ops, func(op review.Operation) bool { return !op.Waiting() }) {
			ruling, err := c.Gate.Check(ctx, after, describe.Case(op))
			if err != nil {
				return nil, 0, err
			}
			if ruling.Denied == nil {
				continue
			}
			if count++; len(items) < api.MaxLimit {
				items = append(items, api.Item{Ref: c.refTo(op), Status: op.Status})
			}
		}
	}
	return items, count, nil
}

// refTo gives the id only to a caller who may read it.
func (c *call) refTo(op review.Operation) api.Ref {
	if c.reads(op) {
		return api.Ref{ID: op.ID}
	}
	return api.Ref{Handle: op.Address.Handle}
}
