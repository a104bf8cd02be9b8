package reconciler

import (
	"context"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/review"
)

// checkForLostRun asks the target whether an operation ran in the part of the log that was lost.
func (r *Reconciler) checkForLostRun(ctx context.Context, job *agenda.Job, op review.Operation) error {
	control, err := job.Tenant.Control(ctx)
	if err != nil {
		return err
	}
	recovery, target := control.Project(op.Address.Project).Recovery, r.target(job.Row)
	if target.CanVerify() {
		// Until then a lost call may still be running, or not yet show.
		if quiet := recovery.At.Add(target.Timeout + target.Terms.Lag.Std()); r.options.Store.Now().Before(quiet) {
			job.AgainBy = quiet
			return nil
		}
	}
	var verdicts []events.Verdict
	for _, v := range op.Suspects() {
		query := describe.Query(op, &v)
		// A verifier that pages through a list must go back to before the loss.
		if query.Attempt = max(query.Attempt, 1); query.FirstAttemptAt.IsZero() || recovery.LostFrom.Before(query.FirstAttemptAt) {
			query.FirstAttemptAt = recovery.LostFrom
		}
		if target.CanVerify() {
			if err := target.Wait(ctx); err != nil {
				return err
			}
		}
		verdicts = append(verdicts, target.Verify(ctx, query, ""))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	job.Release()
	_, _, err = job.Tenant.Update(ctx, op.Address, func(latest review.Operation, now time.Time) (events.Event, error) {
		if latest.Head != op.Head {
			return nil, nil
		}
		return latest.Check(verdicts, now)
	})
	return err
}
