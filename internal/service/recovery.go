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

var errNoRecovery = refuse("no_recovery", "the project's log has lost nothing, so there is no recovery")

func (c *call) recoveryStatus(ctx context.Context, r api.RecoveryRequest) (api.RecoveryReport, error) {
	if !c.readsAll() {
		return api.RecoveryReport{}, errForbidden("an operator or an auditor")
	}
	recovery := c.project.Recovery
	report := api.RecoveryReport{Recovery: recovery}
	if recovery.Seq == 0 {
		return report, nil
	}
	if !recovery.Confirmed {
		report.Principals = c.principalList()
	}
	page, err := c.tenant.List(ctx, store.ListQuery{Project: c.caller.Project, OpenOnly: true, Cursor: r.Cursor, Limit: api.DefaultLimit})
	if err == nil && page.Lagging {
		err = store.ErrLagging
	}
	ops, loadErr := c.tenant.LoadPage(ctx, page)
	for _, op := range ops {
		hold, check := op.HeldBy(recovery), op.Current().Check
		// A review that nothing has yet tried to run is not being kept waiting by its check.
		if hold != review.NotHeld && (hold != review.HeldUnchecked || check.Asked != 0 || !op.Status.InReview()) && c.reads(op) {
			report.Held = append(report.Held, api.HeldOperation{Brief: c.brief(op), Hold: string(hold), Check: check.Verdict})
		}
	}
	report.Cursor = page.Next
	return report, cmp.Or(err, loadErr)
}

func (c *call) recoveryConfirm(ctx context.Context, _ struct{}) (api.Changed, error) {
	return c.changeControl(ctx, policy.RoleOperator, func() (events.Event, error) {
		switch r := c.project.Recovery; {
		case r.Seq == 0:
			return nil, errNoRecovery
		case r.Confirmed:
			return nil, nil
		}
		return events.RecoveryConfirmed{By: c.caller.Name, Project: c.caller.Project}, nil
	})
}

func (c *call) recoveryEnd(ctx context.Context, _ struct{}) (api.Changed, error) {
	return c.changeControl(ctx, policy.RoleOperator, func() (events.Event, error) {
		switch r := c.project.Recovery; {
		case r.Seq == 0:
			return nil, errNoRecovery
		case !r.Confirmed:
			return nil, review.ErrUnconfirmed
		case r.Ended:
			return nil, nil
		}
		return events.RecoveryEnded{By: c.caller.Name, Project: c.caller.Project}, nil
	})
}

func (c *call) recoveryRelease(ctx context.Context, r api.ReleaseRequest) (api.Operation, error) {
	err := checkReason(r.Reason)
	if r.Unchecked {
		err = checkRequired("reason", r.Reason)
	}
	if err != nil {
		return api.Operation{}, err
	}
	released := events.Released{Act: events.Act{By: c.caller.Name, Reason: r.Reason}, Unchecked: r.Unchecked}
	return c.change(ctx, r.Ref, (*call).tends, func(op review.Operation, now time.Time) (events.Event, error) {
		if c.project.Recovery.Seq == 0 {
			return nil, errNoRecovery
		}
		return op.Release(c.project.Recovery, released, now)
	})
}
