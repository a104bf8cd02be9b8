package reconciler

import (
	"context"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// workerHeadStart spares a target a second query while the worker that made the call still waits for the first.
const workerHeadStart = time.Second

func (r *Reconciler) target(row projections.Row) *targets.Target {
	return r.options.Targets.Get(row.Address.Scope, row.Standing.Kind)
}

func (r *Reconciler) verifyAt(_ *store.Tenant, row projections.Row) int64 {
	s := row.Standing
	if s.VerifyAt != 0 && s.Status == events.StatusCompleted && r.target(row).CanCall() {
		return s.VerifyAt + workerHeadStart.Milliseconds()
	}
	return s.VerifyAt
}

func (r *Reconciler) verifyLimit(row projections.Row) int {
	if target := r.target(row); target.CanVerify() {
		return target.Concurrency
	}
	return logJobs
}

func (r *Reconciler) verify(ctx context.Context, job *agenda.Job) error {
	// A question changes nothing and the append is checked, so a cached state that matches the row will do.
	op, _ := job.Tenant.Cached(job.Row.Address)
	if op.Head.Seq != job.Row.Seq {
		var err error
		if op, err = job.Tenant.Load(ctx, job.Row.Address); err != nil {
			return err
		}
	}
	v, at := op.Unverified()
	if op.AwaitsCheck() {
		if err := r.checkForLostRun(ctx, job, op); err != nil || (at.IsZero() && len(op.Unchecked()) == 0) {
			return err
		}
	}
	if at.IsZero() || r.options.Store.Now().Before(at) {
		return r.precheck(ctx, job, op)
	}
	verdict, askedAt, err := r.ask(ctx, op, v)
	if err == nil {
		verdict, err = corroborate(ctx, job.Tenant, v.Effect, verdict)
	}
	if err != nil {
		return err
	}
	if quiet := v.Effect.QuietAt(); askedAt.Before(quiet) {
		job.AgainBy = quiet // From then on, absent counts.
	}
	job.Release()
	_, _, err = job.Tenant.Update(ctx, op.Address, func(latest review.Operation, now time.Time) (events.Event, error) {
		return latest.Reconcile(v, verdict, askedAt, now)
	})
	return err
}

// precheck asks about the earlier versions of a reopened operation before the new one may run.
func (r *Reconciler) precheck(ctx context.Context, job *agenda.Job, op review.Operation) error {
	var verdicts []events.Verdict
	askedAt := r.options.Store.Now()
	for _, v := range op.Unchecked() {
		verdict, _, err := r.ask(ctx, op, v)
		if err != nil {
			return err
		}
		verdicts = append(verdicts, verdict)
	}
	_, _, err := job.Tenant.Update(ctx, job.Row.Address, func(latest review.Operation, now time.Time) (events.Event, error) {
		if latest.Head != op.Head {
			return nil, nil // The verdicts are about another state; the job runs again if need be.
		}
		return latest.Precheck(verdicts, askedAt, now)
	})
	return err
}

func (r *Reconciler) ask(ctx context.Context, op review.Operation, v *review.Version) (verdict events.Verdict, askedAt time.Time, err error) {
	target := r.options.Targets.Get(op.Address.Scope, op.Kind)
	if target.CanVerify() {
		if err := target.Wait(ctx); err != nil {
			return verdict, askedAt, err
		}
	}
	askedAt = r.options.Store.Now()
	verdict = target.Verify(ctx, describe.Query(op, v), v.Effect.Last().Target.Digest)
	// A query that our own shutdown cut off says nothing about the target.
	return verdict, askedAt, ctx.Err()
}
