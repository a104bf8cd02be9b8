package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

func removal(op review.Operation, _ bool, err error) (api.Removal, error) {
	if err != nil {
		return api.Removal{}, err
	}
	return api.Removal{Handle: op.Address.Handle, Status: op.Status, Held: op.Held, Purged: op.Purge != nil, RetainUntil: op.RetainUntil}, nil
}

// keep runs an operator's retention verb, which also reaches hidden operations.
func (c *call) keep(ctx context.Context, r api.ReasonRequest, decide decision) (api.Removal, error) {
	if err := checkReason(r.Reason); err != nil {
		return api.Removal{}, err
	}
	return removal(c.update(ctx, r.Ref, (*call).operates, decide))
}

func (c *call) hold(ctx context.Context, r api.HoldRequest) (api.Removal, error) {
	return c.keep(ctx, r.ReasonRequest, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.SetHold(!r.Lift, c.caller.Name, r.Reason, now)
	})
}

func (c *call) close(ctx context.Context, r api.ReasonRequest) (api.Removal, error) {
	return c.keep(ctx, r, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Close(events.Closed{By: c.caller.Name, Reason: r.Reason}, now)
	})
}

func (c *call) delete(ctx context.Context, r api.ReasonRequest) (api.Removal, error) {
	return c.keep(ctx, r, c.tombstone(events.Tombstoned{By: c.caller.Name, Reason: r.Reason}))
}

func (c *call) tombstone(t events.Tombstoned) decision {
	return func(op review.Operation, now time.Time) (events.Event, error) {
		event, err := op.Delete(t, now)
		if event != nil && c.originHeld(op) {
			return nil, review.ErrHeld
		}
		return event, err
	}
}

// originHeld reports a legal hold on any source receipt or subject of the operation.
func (c *call) originHeld(op review.Operation) bool {
	refs := c.refs("", op.Subjects...)
	for _, v := range op.Versions {
		refs = append(refs, c.refs(v.Source.ID)...)
	}
	return slices.ContainsFunc(refs, func(ref string) bool { return c.project.SourceHolds[ref] })
}

var errMoved = errors.New("the operation changed while its events were being listed")

// purge stores the marker and then erases what it lists. Run again, it finishes from the marker alone.
func (c *call) purge(ctx context.Context, ref api.Ref) (api.Removal, error) {
	op, err := c.load(ctx, ref, (*call).operates)
	if err == nil && op.Status == events.StatusQuarantined {
		_, err = c.close(ctx, api.ReasonRequest{Ref: ref})
	}
	for err == nil && op.Purge == nil {
		var links []events.Link
		if links, err = c.tenant.Links(ctx, op.Address); err != nil {
			break
		}
		op, _, err = c.update(ctx, ref, (*call).operates, func(op review.Operation, now time.Time) (events.Event, error) {
			event, err := op.Mark(c.caller.Name, links, c.project.Recovery, now)
			switch {
			case event == nil:
				return nil, err
			case c.originHeld(op):
				return nil, review.ErrHeld
			case len(links) == 0 || links[len(links)-1].Seq != op.Head.Seq:
				return nil, errMoved
			}
			return event, nil
		})
		if errors.Is(err, errMoved) {
			err = nil
		}
	}
	if err != nil {
		return api.Removal{}, err
	}
	var seqs []uint64
	for _, link := range op.Purge.Erased {
		seqs = append(seqs, link.Seq)
	}
	return removal(op, true, c.tenant.Erase(ctx, seqs))
}

// erasurePage keeps one reply well inside a caller's timeout: a secure delete is slow.
const erasurePage = 16

func (c *call) erase(ctx context.Context, r api.EraseRequest) (api.Erasure, error) {
	report := api.Erasure{DryRun: r.DryRun, Purges: c.project.Policy.Lifecycle.Erase == policy.Purge}
	if err := c.needs(policy.RoleOperator); err != nil {
		return report, err
	}
	ref, err := c.originRef(r.Origin)
	if err != nil {
		return report, err
	}
	if c.project.SourceHolds[ref] {
		return report, refuse(review.ErrHeld.Code, "the source or subject is under legal hold")
	}
	addresses, err := c.tenant.Find(ctx, c.caller.Project, ref)
	addresses = slices.DeleteFunc(addresses, func(a events.Address) bool { return a.Handle <= r.Cursor })
	slices.SortFunc(addresses, func(a, b events.Address) int { return strings.Compare(a.Handle, b.Handle) })
	if len(addresses) > erasurePage {
		addresses, report.Cursor = addresses[:erasurePage], addresses[erasurePage-1].Handle
	}
	for _, address := range addresses {
		ref := api.Ref{Handle: address.Handle}
		status, err := c.eraseOne(ctx, ref, r.DryRun, report.Purges)
		report.Items = append(report.Items, c.item(ref, status, err))
	}
	return report, err
}

func (c *call) eraseOne(ctx context.Context, ref api.Ref, dryRun, purges bool) (events.Status, error) {
	tombstone := c.tombstone(events.Tombstoned{By: c.caller.Name, Erasure: true})
	op, _, err := c.update(ctx, ref, (*call).operates, func(op review.Operation, now time.Time) (events.Event, error) {
		event, err := tombstone(op, now)
		if dryRun {
			return nil, err
		}
		return event, err
	})
	if err == nil && purges && !dryRun {
		_, err = c.purge(ctx, ref)
	}
	return op.Status, err
}
