package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

const (
	// leaseMargin is what a lease has beyond the target's timeout, for storing the intent and checking it again.
	leaseMargin = 3 * time.Second
	// verdictWait is how long an outcome waits for a verdict to ride along.
	verdictWait = 50 * time.Millisecond
	// authorityTimeout bounds a question to a host's authority.
	authorityTimeout = 10 * time.Second
	// drainPatience is how long an outcome is tried after a stop or a refusal.
	drainPatience = 30 * time.Second
)

// attempt is one pass from intent to outcome.
type attempt struct {
	*agenda.Job
	store    *store.Store
	gate     policy.Gate
	target   *targets.Target
	executor string
	intent   events.Intent
}

// run watches stopping only to bound its patience: an attempt that has begun is seen through.
func (a *attempt) run(stopping context.Context) error {
	ctx := context.WithoutCancel(stopping)
	op, stored, err := a.Tenant.Update(ctx, a.Row.Address, func(op review.Operation, now time.Time) (events.Event, error) {
		event, err := a.decide(stopping, op, now)
		a.intent, _ = event.(events.Intent)
		return event, err
	})
	switch began := a.intent.Attempt != 0; {
	case began && errors.Is(err, store.ErrUncertain):
		// If the intent is there, we know that no call followed; saying so spares a doubt.
		return errors.Join(err, a.record(stopping, connectors.NotSent(events.ClassLeaseLapsed), events.Verdict{}))
	case refused(err):
		return nil // Not yet, or no longer: the row says when to look again.
	case !began || !stored:
		return err
	}
	if class := a.obstacle(ctx, op); class != "" {
		return a.record(stopping, connectors.NotSent(class), events.Verdict{})
	}
	result := a.target.Call(ctx, describe.Effect(op, op.Current()))
	if result.Outcome != events.Succeeded {
		return a.record(stopping, result, events.Verdict{})
	}
	return a.confirm(stopping, op, result)
}

func (a *attempt) decide(ctx context.Context, op review.Operation, now time.Time) (events.Event, error) {
	v := op.Current()
	if at := op.NextAttemptAt(); at.IsZero() || v.Terms.RunBy != events.RunByWorker || op.Kind != a.Row.Standing.Kind {
		return nil, nil
	}
	if op.Waiting() && !now.Before(v.Terms.ExpiresAt) {
		return op.Tick(a.Tenant.Recovery(op.Address), now)
	}
	// The cached control state may let an intent through, since obstacle looks again. It may not deny.
	ruling, err := a.rule(ctx, a.Tenant.CachedControl(), op)
	if err == nil && ruling.Denied != nil {
		var control *policy.Control
		if control, err = a.Tenant.Control(ctx); err == nil && control.Seq != ruling.Denied.ControlSeq {
			ruling, err = a.rule(ctx, control, op)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case ruling.Denied != nil:
		return op.Deny(*ruling.Denied, now)
	case ruling.Paused:
		return nil, nil
	case op.HeldBy(ruling.Recovery) != review.NotHeld:
		return op.AskCheck(ruling.Recovery, now)
	}
	return op.Dispatch(events.Intent{
		Target: a.target.Terms, Authority: ruling.Authority, Executor: a.executor,
		LeaseUntil: a.store.Now().Add(a.target.Timeout + leaseMargin),
	}, now)
}

func (a *attempt) rule(ctx context.Context, control *policy.Control, op review.Operation) (policy.Ruling, error) {
	if a.gate.Outside != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, authorityTimeout)
		defer cancel()
	}
	return a.gate.Check(ctx, control, describe.Case(op))
}

// obstacle names what has come between the stored intent and the call, if anything has.
func (a *attempt) obstacle(ctx context.Context, op review.Operation) (class string) {
	var ruling policy.Ruling
	control, err := a.Tenant.Control(ctx)
	if err == nil && control.Seq != a.intent.Authority.ControlSeq {
		ruling, err = a.rule(ctx, control, op)
	}
	switch {
	case err != nil || ruling.Denied != nil:
		return events.ClassAuthorityGone
	case ruling.Paused || ruling.Recovery.Seq > a.intent.Authority.ControlSeq:
		return events.ClassPaused
	case !a.store.Now().Add(a.target.Timeout).Before(a.intent.LeaseUntil):
		// The reconciler trusts that no call outlasts its lease.
		return events.ClassLeaseLapsed
	}
	return ""
}

// confirm stores a success, with its verdict if that comes quickly and before it otherwise.
func (a *attempt) confirm(stopping context.Context, op review.Operation, result events.Result) error {
	ctx, askedAt := context.WithoutCancel(stopping), a.store.Now()
	query := describe.Query(op, op.Current())
	query.Result = result
	storedFirst := make(chan error, 1)
	late := time.AfterFunc(verdictWait, func() { storedFirst <- a.record(stopping, result, events.Verdict{}) })
	verdict := a.target.Verify(stopping, query, a.intent.Target.Digest)
	if late.Stop() {
		return a.record(stopping, result, verdict)
	}
	err := <-storedFirst
	if err != nil || verdict.Answer != events.Present {
		return err // Any other verdict is the reconciler's to ask for again.
	}
	_, _, err = a.Tenant.Update(ctx, a.Row.Address, func(latest review.Operation, now time.Time) (events.Event, error) {
		return latest.Reconcile(op.Current(), verdict, askedAt, now)
	})
	return err
}

// record stores the outcome, trying for as long as the log cannot be reached.
// Even a refusal is tried for a while, since a cut-off leader can show a history that is too short.
func (a *attempt) record(stopping context.Context, result events.Result, verdict events.Verdict) error {
	a.Release()
	ctx, retry := context.WithoutCancel(stopping), stream.Retry{Patience: drainPatience}
	for {
		_, _, err := a.Tenant.Update(ctx, a.Row.Address, func(op review.Operation, now time.Time) (events.Event, error) {
			if op.Status == events.StatusQuarantined {
				return nil, review.ErrQuarantined
			}
			if !a.isStoredIn(op) {
				return nil, nil
			}
			return op.Finish(a.intent, result, verdict, now)
		})
		switch {
		case err == nil:
			return nil
		case errors.Is(err, store.ErrTooLarge) && !result.Dropped:
			result, verdict = events.Result{Outcome: result.Outcome, NotProcessed: result.NotProcessed, Dropped: true}, events.Verdict{}
		case !refused(err) && stream.Sleep(stopping, 250*time.Millisecond):
		case a.store.Options().Conn.IsClosed() || !retry.Wait(ctx):
			a.store.Options().Log.Error("an outcome could not be stored", "subject", a.Row.Address.Subject(),
				"effect_id", a.intent.EffectID, "attempt", a.intent.Attempt, "outcome", result.Outcome, "error", err)
			return fmt.Errorf("store the outcome: %w", err)
		}
	}
}

// isStoredIn reports whether this attempt's intent, and not a rival's with the same number, is in the history.
func (a *attempt) isStoredIn(op review.Operation) bool {
	v, _ := op.Version(a.intent.Version)
	if a.intent.Attempt > len(v.Effect.Attempts) {
		return false
	}
	stored := v.Effect.Attempts[a.intent.Attempt-1]
	return stored.Executor == a.executor && stored.LeaseUntil.Equal(a.intent.LeaseUntil)
}

func refused(err error) bool {
	refusal, ok := errors.AsType[*review.Refusal](err)
	return ok && refusal != nil
}
