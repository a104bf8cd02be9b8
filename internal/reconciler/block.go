package reconciler

import (
	"context"
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// blockTimeout bounds one ruling, which may wait on a host's authority.
const blockTimeout = 30 * time.Second

// blockAt makes a waiting operation due at once if its row suggests that it has lost its authority.
func (r *Reconciler) blockAt(ctx context.Context) func(*store.Tenant, projections.Row) int64 {
	return func(t *store.Tenant, row projections.Row) int64 {
		if row.Standing.Policy != "" && r.suspect(ctx, t.CachedControl(), row) {
			return 1
		}
		return 0
	}
}

// suspect errs toward yes, and needs no history: a control change must not load a million operations.
func (r *Reconciler) suspect(ctx context.Context, control *policy.Control, row projections.Row) bool {
	s, project := row.Standing, control.Project(row.Address.Project)
	pin, ok := project.Policy.Pin(s.Kind, s.Tier)
	barred := func(name string) bool { return project.Principals[name].Revoked || project.Principals[name].Disabled }
	// A conflict of interest can name a subject, which only the history shows.
	doubtful := func(name string) bool { return barred(name) || len(project.Principals[name].Conflicts) > 0 }
	if !ok || review.PolicyMark(pin) != s.Policy || barred(s.Requester) || slices.ContainsFunc(s.Voters, doubtful) {
		return true
	}
	if r.options.Gate.Outside != nil {
		return false // Roles are then the host's, which is asked at dispatch.
	}
	ruling, err := r.options.Gate.Check(ctx, control, policy.Case{
		Scope: row.Address.Scope, Kind: s.Kind, Requester: s.Requester, Voters: s.Voters,
		Terms: events.Terms{Policy: pin, Tier: s.Tier},
	})
	return err != nil || ruling.Denied != nil
}

func (r *Reconciler) block(ctx context.Context, job *agenda.Job) error {
	ctx, cancel := context.WithTimeout(ctx, blockTimeout)
	defer cancel()
	_, _, err := job.Tenant.Update(ctx, job.Row.Address, func(op review.Operation, now time.Time) (events.Event, error) {
		if !op.Waiting() {
			return nil, nil
		}
		// Read after the operation, so that it is never older than the policy that the operation pins.
		control, err := job.Tenant.Control(ctx)
		if err != nil {
			return nil, err
		}
		ruling, err := r.options.Gate.Check(ctx, control, describe.Case(op))
		if err != nil || ruling.Denied == nil {
			return nil, err
		}
		return op.Deny(*ruling.Denied, now)
	})
	return err
}
