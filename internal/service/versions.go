package service

import (
	"cmp"
	"context"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

func (c *call) edit(ctx context.Context, r api.EditRequest) (api.Operation, error) {
	draft, err := c.readDraft(r.Action, r.ResumeToken, r.Reason)
	if err == nil && draft.Action == nil {
		err = inMember("action", errMissing)
	}
	if err = cmp.Or(err, checkVersion(r.Version)); err != nil {
		return api.Operation{}, err
	}
	op, _, err := c.asReviewer(ctx, r.ActRequest, false, func(op review.Operation, now time.Time) (events.Event, error) {
		// The state machine speaks first, so that a repeat or a stale page is not judged afresh.
		draft.Terms = op.Current().Terms
		if event, err := op.Edit(r.Version, draft, now); event == nil {
			return nil, err
		}
		// A floor always means review, so an edit spends no budget.
		if _, err := (&judge{call: c}).judge(ctx, op, &draft, c.project.Policy.Floor(draft.Terms), now); err != nil {
			return nil, err
		}
		return op.Edit(r.Version, draft, now)
	})
	if err != nil {
		return api.Operation{}, err
	}
	return c.render(op), nil
}

var errNotYourAction = refuse(api.CodeInvalid, "only the requester can change the action or its grounds when reopening")

func (c *call) reopen(ctx context.Context, r api.ReopenRequest) (reply api.Operation, err error) {
	draft, err := c.readDraft(r.Action, r.ResumeToken, r.Reason)
	grounds, groundsErr := readGrounds(r.Grounds)
	if err = cmp.Or(err, groundsErr, checkVersion(r.Version), checkLabel("requester", r.Requester)); err != nil {
		return reply, err
	}
	changes := draft.Action != nil || grounds.Presentation != nil || grounds.Evidence != nil || grounds.Source.ID != ""
	err = c.judging(func(j *judge) error {
		reply, err = c.change(ctx, r.Ref, (*call).manages, func(op review.Operation, now time.Time) (events.Event, error) {
			if changes && !c.owns(op) {
				return nil, errNotYourAction
			}
			old, _ := op.Version(r.Version)
			next := carryOver(events.Reopened{Draft: draft, Grounds: grounds}, old)
			if event, err := op.Reopen(r.Version, next, now); event == nil {
				return nil, err
			}
			judged, err := c.takenOver(ctx, op, r.Requester)
			if err != nil {
				return nil, err
			}
			if judged.Requester != op.Requester {
				next.Requester = judged.Requester
			}
			judgement, err := j.judge(ctx, judged, &next.Draft, c.project.Policy.Floor(old.Terms), now)
			if err != nil {
				return nil, err
			}
			next.RetainUntil = judgement.RetainUntil
			return op.Reopen(r.Version, next, now)
		}, c.refs(grounds.Source.ID)...)
		return err
	})
	return reply, err
}

// takenOver gives the operation to an heir if its own requester may no longer request it.
func (c *call) takenOver(ctx context.Context, op review.Operation, heir string) (review.Operation, error) {
	requester, err := c.Gate.Principal(ctx, c.control, c.caller.Scope, op.Requester)
	switch {
	case err != nil || c.project.Policy.MayRequest(requester, op.Kind):
		return op, err
	case heir == "":
		return op, refuse(api.CodeDenied, "%s may no longer request it; name a requester who takes it over", op.Requester)
	}
	op.Requester = heir
	return op, nil
}

func carryOver(next events.Reopened, old *review.Version) events.Reopened {
	if next.Action == nil {
		next.Action, next.ActionDigest = old.Action, old.ActionDigest
	}
	if next.Presentation == nil {
		next.Presentation = old.Presentation
	}
	if next.Evidence == nil {
		next.Evidence = old.Evidence
	}
	next.Source, next.Correlation = cmp.Or(next.Source, old.Source), cmp.Or(next.Correlation, old.Correlation)
	return next
}

func (c *call) reopenBlocked(ctx context.Context, r api.ReopenBlockedRequest) (api.Batch, error) {
	if !c.who.Has(policy.RoleOperator, policy.RoleRequester) {
		return api.Batch{}, errForbidden("an operator or a requester")
	}
	page, err := c.tenant.List(ctx, store.ListQuery{
		Project: c.caller.Project, Status: events.StatusBlocked, Cursor: r.Cursor, Limit: api.DefaultLimit,
		Match: func(s events.Standing) bool { return r.Kind == "" || s.Kind == r.Kind },
	})
	if err == nil && page.Lagging {
		err = store.ErrLagging
	}
	if err = cmp.Or(checkReason(r.Reason), err); err != nil {
		return api.Batch{}, err
	}
	ops, err := c.tenant.LoadPage(ctx, page)
	batch := api.Batch{Cursor: page.Next}
	for _, op := range ops {
		if op.Status == events.StatusBlocked && c.manages(op) {
			ref := api.Ref{ID: op.ID}
			reopened, err := c.reopen(ctx, api.ReopenRequest{
				ActRequest: api.ActRequest{Ref: ref, Version: len(op.Versions), Reason: r.Reason}, Requester: r.Requester,
			})
			batch.Items = append(batch.Items, c.item(ref, cmp.Or(reopened.Status, op.Status), err))
		}
	}
	return batch, err
}

func (c *call) item(ref api.Ref, status events.Status, err error) api.Item {
	item := api.Item{Ref: ref, Status: status}
	if err != nil {
		item.Error = c.refusalFor(err)
	}
	return item
}
