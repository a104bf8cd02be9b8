package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/review"
)

var (
	errHandedOn   = refuse("escalated", "the review has been escalated to other roles")
	errConflicted = refuse("conflict_of_interest", "a declared conflict of interest bars you from this review")
	errOwnEdit    = refuse("separation_of_duties", "you cannot approve an action that you edited")
)

// barred says why a reviewer who can read a review may not act on it.
func (c *call) barred(op review.Operation, approving bool) error {
	v := op.Current()
	switch {
	case op.RequestedBy(c.caller.Name):
		return review.ErrSelfApproval
	case !c.admitted(op, v.Escalated):
		return errHandedOn
	case c.who.ConflictedIn(describe.Case(op)):
		return errConflicted
	case approving && slices.Contains(v.Editors, c.caller.Name) && !c.project.Policy.Separation.EditorMayApprove:
		return errOwnEdit
	}
	return nil
}

// decidable reports whether an approval from the caller would count now.
func (c *call) decidable(op review.Operation, now time.Time) bool {
	event, err := op.Vote(events.Act{Version: len(op.Versions), By: c.caller.Name}, true, now)
	return event != nil && err == nil && c.barred(op, true) == nil
}

// act reads a request in which the version is optional and means the current one.
func (c *call) act(r api.ActRequest, op review.Operation) events.Act {
	return events.Act{Version: cmp.Or(r.Version, len(op.Versions)), By: c.caller.Name, Reason: r.Reason}
}

// asReviewer stores a reviewer's act once the review's authority is confirmed. If
// that has gone it blocks the review instead, so that nobody votes in vain.
func (c *call) asReviewer(ctx context.Context, r api.ActRequest, approving bool, decide decision) (review.Operation, bool, error) {
	if err := checkReason(r.Reason); err != nil {
		return review.Operation{}, false, err
	}
	op, stored, err := c.update(ctx, r.Ref, (*call).reviews, func(op review.Operation, now time.Time) (events.Event, error) {
		event, err := decide(op, now)
		if event == nil || err != nil {
			return nil, err
		}
		if err := c.barred(op, approving); err != nil {
			return nil, err
		}
		ruling, err := c.Gate.Check(ctx, c.control, describe.Case(op))
		if ruling.Denied != nil {
			// The operation may pin a policy newer than this command's view.
			if err = c.identify(ctx); err != nil {
				return nil, err
			}
			ruling, err = c.Gate.Check(ctx, c.control, describe.Case(op))
		}
		if ruling.Denied != nil {
			return op.Deny(*ruling.Denied, now)
		}
		return event, err
	})
	if stored && op.Status == events.StatusBlocked {
		return op, false, review.ErrBlocked
	}
	return op, stored, err
}

func (c *call) approve(ctx context.Context, r api.ActRequest) (api.Operation, error) {
	return c.vote(ctx, r, true)
}

func (c *call) reject(ctx context.Context, r api.ActRequest) (api.Operation, error) {
	return c.vote(ctx, r, false)
}

func (c *call) vote(ctx context.Context, r api.ActRequest, approves bool) (api.Operation, error) {
	if err := checkVersion(r.Version); err != nil {
		return api.Operation{}, err
	}
	op, stored, err := c.asReviewer(ctx, r, approves, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Vote(c.act(r, op), approves, now)
	})
	if err != nil {
		return api.Operation{}, err
	}
	if stored && !op.Status.InReview() {
		c.metrics.decisions.WithLabelValues(string(op.Status)).Observe(op.UpdatedAt.Sub(op.Current().CreatedAt).Seconds())
	}
	return c.render(op), nil
}

func (c *call) claim(ctx context.Context, r api.ActRequest) (api.Operation, error) {
	op, _, err := c.asReviewer(ctx, r, false, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Claim(c.act(r, op), now)
	})
	if err != nil {
		return api.Operation{}, err
	}
	return c.render(op), nil
}

func (c *call) escalate(ctx context.Context, r api.ActRequest) (api.Operation, error) {
	if err := checkReason(r.Reason); err != nil {
		return api.Operation{}, err
	}
	permitted := func(c *call, op review.Operation) bool { return c.reviews(op) || c.tends(op) }
	return c.change(ctx, r.Ref, permitted, func(op review.Operation, now time.Time) (events.Event, error) {
		event, err := op.Escalate(c.act(r, op), now)
		if event != nil && !c.operates(op) {
			err = c.barred(op, false) // A requester must not choose who reviews its request.
		}
		return event, err
	})
}

func (c *call) cancel(ctx context.Context, r api.ActRequest) (api.Operation, error) {
	if err := checkReason(r.Reason); err != nil {
		return api.Operation{}, err
	}
	return c.change(ctx, r.Ref, (*call).manages, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Cancel(c.act(r, op), now)
	})
}
