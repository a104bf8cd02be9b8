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
	// longestPage keeps a page that waited for the index from counting as work.
	longestPage = 100 * time.Millisecond
)

// sweeps is what the schedule remembers of one project.
type sweeps struct {
	due time.Time
	// finished says that no purge is known to have been cut short since the last look.
	finished bool
}

// purgeOnSchedule finishes purges that a crash interrupted and, in projects whose
// lifecycle rule says so, purges what is past retention. Copies of the service
// may overlap, since a purge is idempotent. It also ends lapsed roles, and returns when ctx ends.
func (s *Service) purgeOnSchedule(ctx context.Context) {
	ticker := time.NewTicker(sweepTick)
	defer ticker.Stop()
	projects := map[events.Scope]sweeps{}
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
				last := projects[scope]
				if time.Now().After(last.due) && (!last.finished || project.Policy.Lifecycle.Erase == policy.Purge) {
					c := &call{Service: s, tenant: tenant, caller: api.Caller{Scope: scope, Name: lifecycleActor}}
					projects[scope] = c.sweepOnce(ctx, last)
				}
			}
		}
	}
}

func (c *call) sweepOnce(ctx context.Context, last sweeps) sweeps {
	now := c.Now().UnixMilli()
	query := store.ListQuery{Status: events.StatusTombstoned, Match: func(s events.Standing) bool { return s.Purged }}
	if last.finished {
		query = store.ListQuery{Match: func(s events.Standing) bool { return s.Purging || (s.RetainUntil != 0 && s.RetainUntil <= now) }}
	}
	scanning, err := c.sweep(ctx, query)
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrLagging) {
		c.Log.Warn("scheduled purge failed", "scope", c.caller.String(), "error", err)
	}
	if err == nil && !last.finished {
		scanning = 0
	}
	return sweeps{due: time.Now().Add(scanning * sweepRatio), finished: err == nil}
}

func (c *call) sweep(ctx context.Context, query store.ListQuery) (scanning time.Duration, err error) {
	query.Project, query.Limit = c.caller.Project, api.MaxLimit
	for {
		start := time.Now()
		page, err := c.tenant.List(ctx, query)
		if err == nil && page.Lagging {
			return 0, store.ErrLagging
		}
		scanning += min(time.Since(start), longestPage)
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
		if op.Purge == nil && (!due || c.project.Policy.Lifecycle.Erase != policy.Purge) {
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
