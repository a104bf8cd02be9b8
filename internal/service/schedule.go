package service

import (
	"context"
	"errors"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

// lifecycleActor stands in the log for the lifecycle rule. It cannot be a principal's name.
const lifecycleActor = "(lifecycle)"

// A sweep reads a project's whole index, so it rests for a hundred times as long as that took.
const (
	sweepTick  = time.Second
	sweepRatio = 100
)

// purgeOnSchedule purges what is past retention, in projects whose lifecycle rule
// says so, and ends lapsed roles, until ctx ends. Copies of the service may overlap: a purge is idempotent.
func (s *Service) purgeOnSchedule(ctx context.Context) {
	ticker := time.NewTicker(sweepTick)
	defer ticker.Stop()
	due := map[events.Scope]time.Time{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, tenant := range s.Store.Tenants() {
			for name, project := range tenant.CachedControl().Projects {
				scope := events.Scope{Tenant: tenant.Name(), Project: name}
				s.lapseRoles(ctx, tenant, name)
				if project.Policy.Lifecycle.Erase != policy.Purge || time.Now().Before(due[scope]) {
					continue
				}
				c := &call{Service: s, tenant: tenant, caller: api.Caller{Scope: scope, Name: lifecycleActor}}
				scanning, err := c.sweep(ctx)
				if err != nil && ctx.Err() == nil {
					s.Log.Warn("scheduled purge failed", "scope", scope.String(), "error", err)
				}
				due[scope] = time.Now().Add(scanning * sweepRatio)
			}
		}
	}
}

func (c *call) sweep(ctx context.Context) (scanning time.Duration, err error) {
	now := c.Now().UnixMilli()
	query := store.ListQuery{Project: c.caller.Project, Limit: api.MaxLimit, Match: func(s events.Standing) bool {
		return s.Purging || (s.RetainUntil != 0 && s.RetainUntil <= now)
	}}
	for {
		start := time.Now()
		page, err := c.tenant.List(ctx, query)
		scanning += time.Since(start)
		for _, row := range page.Rows {
			if err := c.expunge(ctx, api.Ref{Handle: row.Address.Handle}); err != nil {
				return scanning, err
			}
		}
		if query.Cursor = page.Next; err != nil || page.Next == "" {
			return scanning, err
		}
	}
}

// expunge deletes and purges one operation if the rule, the holds and the log itself allow that now.
func (c *call) expunge(ctx context.Context, ref api.Ref) (err error) {
	if c.control, err = c.tenant.Control(ctx); err != nil {
		return err
	}
	c.project = c.control.Project(c.caller.Project)
	c.who = policy.Principal{Principal: events.Principal{Name: lifecycleActor, Roles: []string{policy.RoleOperator}}}
	tombstone := c.tombstone(events.Tombstoned{By: lifecycleActor})
	_, _, err = c.update(ctx, ref, (*call).operates, func(op review.Operation, now time.Time) (events.Event, error) {
		due := op.Tombstone != nil || (!op.RetainUntil.IsZero() && !now.Before(op.RetainUntil))
		if !due || c.project.Policy.Lifecycle.Erase != policy.Purge {
			return nil, review.ErrRetained
		}
		return tombstone(op, now)
	})
	if err == nil {
		_, err = c.purge(ctx, ref)
	}
	if _, refused := errors.AsType[*review.Refusal](err); refused {
		return nil
	}
	return err
}
