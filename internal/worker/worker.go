// Package worker calls targets for approved operations.
//
// It calls only after its own compare-and-swap has stored the intent, and only
// if authority and the lease still hold after that; and it calls once. Whatever
// it learns, it stores. When its context ends it starts nothing new and
// finishes the calls in flight, so a clean stop leaves no unknown outcome.
package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/projections"
)

// Options configure a Worker. Store and Targets are required; the clock, log and metrics are the store's.
type Options struct {
	Store   *store.Store
	Targets *targets.Set
	Gate    policy.Gate
}

// Worker is one copy of the effect-worker pool.
type Worker struct {
	options Options
	pool    *agenda.Pool
}

// New returns a worker. It starts nothing.
func New(o Options) *Worker {
	return &Worker{options: o, pool: agenda.NewPool(o.Store, "effect-worker")}
}

// Run dispatches until ctx ends, and returns when every call in flight has its outcome stored.
func (w *Worker) Run(ctx context.Context) error {
	if w.options.Store.Options().Keys.Signer(events.LedgerKey) == nil {
		return errors.New("effect-worker needs the ledger key")
	}
	return agenda.Run(ctx, w.pool, agenda.Task{
		Name: "dispatch", Due: due, Do: w.dispatch,
		Limit: func(row projections.Row) int {
			if target := w.target(row); target != nil {
				return target.Concurrency
			}
			return 1
		},
		MinBackoff: 50 * time.Millisecond, MaxBackoff: 10 * time.Second,
	})
}

// due leaves paused work off the agenda; lifting the pause causes a rescan.
func due(t *store.Tenant, row projections.Row) int64 {
	s, project := row.Standing, t.CachedControl().Projects[row.Address.Project]
	// A row from before a recovery has had no release since.
	if s.DispatchAt == 0 || project.Paused(s.Kind, s.Requester) || (project != nil && row.Seq < project.Recovery.Seq) {
		return 0
	}
	return s.DispatchAt
}

func (w *Worker) target(row projections.Row) *targets.Target {
	return w.options.Targets.Get(row.Address.Scope, row.Standing.Kind)
}

func (w *Worker) dispatch(ctx context.Context, job *agenda.Job) error {
	target := w.target(job.Row)
	if !target.CanCall() {
		return fmt.Errorf("no target is configured; add targets.%s to project %s", job.Row.Standing.Kind, job.Row.Address.Scope)
	}
	// A policy can be applied after this process has checked its config.
	rules := job.Tenant.CachedControl().Project(job.Row.Address.Project).Policy
	if tier := rules.NeedsVerifier(job.Row.Standing.Kind); tier != "" && !target.CanVerify() {
		return fmt.Errorf("tier %s requires a verifier; add targets.%s.verify to project %s", tier, job.Row.Standing.Kind, job.Row.Address.Scope)
	}
	if err := target.Wait(ctx); err != nil {
		return err
	}
	a := attempt{
		Job: job, store: w.options.Store, gate: w.options.Gate, target: target,
		// No principal's name has a slash.
		executor: "effect-worker/" + w.pool.ID(),
	}
	return a.run(ctx)
}
