// Package reconciler does what falls due when nobody is asking: it puts lapsed
// and uncertain attempts to their verifiers, records expiry and escalation, and
// blocks operations that have lost their authority.
//
// It never calls a target's connector. A verdict that has not changed adds no
// event, and is asked for less and less often.
package reconciler

import (
	"context"
	"errors"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// logJobs is a lane's limit for work that touches only the log: enough to fill a batch.
const logJobs = 128

// Options configure a Reconciler. Store is required; the clock, log and metrics are the store's.
type Options struct {
	Store   *store.Store
	Targets *targets.Set
	Gate    policy.Gate
}

// Reconciler is one copy of the reconciler pool.
type Reconciler struct{ options Options }

// New returns a reconciler. It starts nothing.
func New(o Options) *Reconciler { return &Reconciler{o} }

// Run works until ctx ends.
func (r *Reconciler) Run(ctx context.Context) error {
	if r.options.Store.Options().Keys.Signer(events.LedgerKey) == nil {
		return errors.New("reconciler needs the ledger key")
	}
	onLog := func(projections.Row) int { return logJobs }
	return agenda.Run(ctx, agenda.NewPool(r.options.Store, "reconciler"),
		agenda.Task{
			Name: "verify", Due: r.verifyAt, Limit: r.verifyLimit, Do: r.verify, NudgeSubject: store.VerifySubject,
			MinBackoff: 250 * time.Millisecond, MaxBackoff: 5 * time.Minute,
		},
		agenda.Task{
			Name: "timer", Due: timerAt, Limit: onLog, Do: tick,
			MinBackoff: 50 * time.Millisecond, MaxBackoff: 5 * time.Second,
		},
		agenda.Task{
			Name: "block", Due: r.blockAt(ctx), Limit: onLog, Do: r.block, Once: true,
			MinBackoff: 250 * time.Millisecond, MaxBackoff: time.Minute,
		},
	)
}

func timerAt(_ *store.Tenant, row projections.Row) int64 { return row.Standing.TimerAt }

func tick(ctx context.Context, job *agenda.Job) error {
	_, _, err := job.Tenant.Update(ctx, job.Row.Address, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Tick(job.Tenant.Recovery(op.Address), now)
	})
	return err
}
