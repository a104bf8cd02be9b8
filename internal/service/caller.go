package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/describe"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/ledger"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

var (
	errApproverRuns  = refuse("separation_of_duties", "you cannot run an operation that you approved")
	errRequesterRuns = refuse("separation_of_duties", "you cannot run an operation that you requested")
	errNonceUsed     = refuse("nonce_used", "that nonce belongs to an earlier attempt; make up a new one")
)

func readNonce(nonce string) (events.Digest, error) {
	if nonce == "" {
		return "", inMember("nonce", errMissing)
	}
	return readSecret("nonce", nonce)
}

func readLease(d events.Duration) (time.Duration, error) {
	lease := d.Or(api.DefaultLease)
	if lease < api.MinLease || lease > api.MaxLease {
		return 0, inMember("lease", fmt.Errorf("it is from %s to %s; renew it for longer work", api.MinLease, api.MaxLease))
	}
	return lease, nil
}

// attemptWith finds the attempt that this principal began with this nonce.
func (c *call) attemptWith(op review.Operation, nonce events.Digest) (ledger.Attempt, bool) {
	for _, v := range op.Versions {
		for _, a := range v.Effect.Attempts {
			if a.NonceDigest == nonce && a.Executor == c.caller.Name {
				return a, true
			}
		}
	}
	return ledger.Attempt{}, false
}

// begin says run only to the holder of the nonce of a stored intent whose lease lives.
func (c *call) begin(ctx context.Context, r api.BeginRequest) (api.Step, error) {
	nonce, nonceErr := readNonce(r.Nonce)
	token, tokenErr := readSecret("resume_token", r.ResumeToken)
	lease, leaseErr := readLease(r.Lease)
	if err := cmp.Or(nonceErr, tokenErr, leaseErr, checkCorrelation(r.Correlation)); err != nil {
		return api.Step{}, err
	}
	if !c.who.Has(policy.RoleExecutor) {
		return api.Step{}, errNotFound
	}
	if c.project.Policy.RunAudit && r.Correlation.Run == "" {
		return api.Step{}, errNoRun
	}
	id, action, err := c.proposeToRun(ctx, r.ProposeRequest)
	if err != nil {
		return api.Step{}, err
	}
	permitted := func(c *call, op review.Operation) bool {
		bound := op.Current().TokenDigest
		return c.visible(op) && (c.executes(op) || c.inherits(op)) && (bound == "" || bound == token)
	}
	op, stored, err := c.update(ctx, api.Ref{ID: id}, permitted, func(op review.Operation, now time.Time) (events.Event, error) {
		if (r.Kind != "" && r.Kind != op.Kind) || (action != "" && !op.Matches(op.Kind, action)) {
			return nil, review.ErrConflict
		}
		return c.intend(ctx, op, events.Intent{NonceDigest: nonce, LeaseUntil: now.Add(lease), Correlation: r.Correlation}, now)
	})
	if err != nil {
		return api.Step{}, err
	}
	return c.step(ctx, op, nonce, stored)
}

// proposeToRun proposes the request's action if it has one and the caller is also a requester.
func (c *call) proposeToRun(ctx context.Context, r api.ProposeRequest) (id string, action events.Digest, err error) {
	if len(r.Action) == 0 {
		return r.ID, "", checkRequired("id", r.ID)
	}
	if kind, listed := c.project.Policy.Action(r.Kind); listed && kind.RunBy != events.RunByCaller {
		return "", "", refuse(api.CodeInvalid, "kind: a worker runs %s; use propose, or give the kind run_by: caller", screen.Quote(r.Kind))
	}
	p, err := c.readProposal(r)
	if err == nil && c.who.Has(policy.RoleRequester) {
		_, err = c.submit(ctx, p, r.Tier)
	}
	return p.ID, p.ActionDigest, err
}

// intend gives the intent if an attempt may start, or the expiry or denial that stops it.
func (c *call) intend(ctx context.Context, op review.Operation, intent events.Intent, now time.Time) (events.Event, error) {
	v, separation := op.Current(), c.project.Policy.Separation
	switch due := op.NextAttemptAt(); {
	case op.Waiting() && !now.Before(v.Terms.ExpiresAt):
		return op.Tick(c.project.Recovery, now)
	case due.IsZero() || now.Before(due):
		return nil, nil
	case slices.Contains(v.Voters(), c.caller.Name) && !separation.ApproverMayExecute:
		return nil, errApproverRuns
	case op.RequestedBy(c.caller.Name) && separation.RequesterMayNotExecute:
		return nil, errRequesterRuns
	}
	if _, used := c.attemptWith(op, intent.NonceDigest); used {
		return nil, errNonceUsed
	}
	// The operation may pin a policy newer than this command's view, and that is no reason to block it.
	if err := c.identify(ctx); err != nil {
		return nil, err
	}
	ruling, err := c.Gate.Check(ctx, c.control, describe.Case(op))
	switch {
	case err != nil || ruling.Paused:
		return nil, err
	case ruling.Denied != nil:
		return op.Deny(*ruling.Denied, now)
	case op.HeldBy(ruling.Recovery) != review.NotHeld:
		return op.AskCheck(ruling.Recovery, now)
	}
	// A policy can be applied after the config has been checked.
	if tier := c.project.Policy.NeedsVerifier(op.Kind); tier != "" && c.LacksVerifier != nil && c.LacksVerifier(c.caller.Scope, op.Kind) {
		return nil, refuse("no_verifier", "tier %s requires a verifier; add targets.%s.verify to the config", tier, op.Kind)
	}
	intent.Target, intent.Authority, intent.Executor = c.Terms(c.caller.Scope, op.Kind), ruling.Authority, c.caller.Name
	if c.project.Policy.RunAudit {
		intent.Journal = c.journalOf(c.caller.Name, intent.Correlation.Run).Handle
	}
	event, err := op.Dispatch(intent, now)
	if errors.Is(err, ledger.ErrNoResend) || errors.Is(err, review.ErrExpired) {
		return nil, nil
	}
	return event, err
}

// step looks at authority once more after the intent, so that none stored after a revocation leads to a call.
func (c *call) step(ctx context.Context, op review.Operation, nonce events.Digest, stored bool) (api.Step, error) {
	attempt, mine := c.attemptWith(op, nonce)
	if mine && !attempt.Reported() && !attempt.Lapsed && op.Status == events.StatusResuming {
		class, err := c.obstacle(ctx, op, attempt)
		switch {
		case err != nil:
			return api.Step{}, err
		case class == "":
			step := c.render(op)
			step.EffectID = attempt.EffectID
			step.Next, step.Advice = api.NextRun, "Make the call now, once, and report its outcome with finish."
			return step, nil
		case stored: // Only then is it certain that the caller was never told to run.
			result := events.Result{Outcome: events.FailedBeforeSend, Class: class}
			if op, err = c.report(ctx, api.Ref{Handle: op.Address.Handle}, nonce, "", result); err != nil {
				return api.Step{}, err
			}
		}
	}
	step := c.render(op)
	switch {
	case step.Next == api.NextRun && step.UnknownSince.IsZero():
		step.Next, step.Settled, step.Advice = api.NextWait, false, "Approved, but dispatch is held back. Ask again shortly."
	case step.Next == api.NextRun:
		step.Next, step.Advice = api.NextVerify, "The outcome is unknown, and it cannot safely be sent again now: do not retry."
	}
	return step, nil
}

func (c *call) obstacle(ctx context.Context, op review.Operation, attempt ledger.Attempt) (class string, err error) {
	if err := c.identify(ctx); err != nil {
		return "", err
	}
	ruling, err := c.Gate.Check(ctx, c.control, describe.Case(op))
	switch {
	case err != nil:
		return "", err
	case ruling.Denied != nil || !c.executes(op):
		return events.ClassAuthorityGone, nil
	case ruling.Paused || ruling.Recovery.Seq > attempt.Authority.ControlSeq:
		return events.ClassPaused, nil
	case !c.Now().Before(attempt.LeaseUntil):
		return events.ClassLeaseLapsed, nil
	}
	return "", nil
}

func (c *call) renew(ctx context.Context, r api.RenewRequest) (api.Step, error) {
	nonce, nonceErr := readNonce(r.Nonce)
	lease, leaseErr := readLease(r.Lease)
	if err := cmp.Or(nonceErr, leaseErr); err != nil {
		return api.Step{}, err
	}
	return c.change(ctx, r.Ref, (*call).executes, func(op review.Operation, now time.Time) (events.Event, error) {
		attempt, mine := c.attemptWith(op, nonce)
		if !mine {
			return nil, errNotFound
		}
		return op.Renew(attempt.Intent, now.Add(lease), now)
	})
}

// finish asks for no role: the nonce shows who made the attempt, and its outcome is always wanted.
func (c *call) finish(ctx context.Context, r api.FinishRequest) (api.Operation, error) {
	nonce, err := readNonce(r.Nonce)
	if err == nil && !r.Outcome.Valid() {
		err = inMember("outcome", errors.New("it is succeeded, failed_before_send, failed_after_send or unknown_outcome"))
	}
	if err != nil {
		return api.Operation{}, err
	}
	op, err := c.report(ctx, r.Ref, nonce, r.EffectID, screen.Result(r.Result))
	if err != nil {
		return api.Operation{}, err
	}
	// The caller may have lost the right to read, so it is shown nothing newer than its own attempt.
	if attempt, _ := c.attemptWith(op, nonce); attempt.Version < len(op.Versions) || op.Tombstone != nil {
		b := c.brief(op)
		b.Summary = ""
		return api.Operation{Brief: b}, nil
	}
	return c.render(op), nil
}

func (c *call) report(ctx context.Context, ref api.Ref, nonce, effectID events.Digest, result events.Result) (review.Operation, error) {
	began := func(c *call, op review.Operation) bool {
		_, mine := c.attemptWith(op, nonce)
		return mine
	}
	op, _, err := c.update(ctx, ref, began, func(op review.Operation, now time.Time) (events.Event, error) {
		attempt, _ := c.attemptWith(op, nonce)
		if effectID != "" && effectID != attempt.EffectID {
			return nil, ledger.ErrOtherEffect
		}
		return op.Finish(attempt.Intent, result, events.Verdict{}, now)
	})
	return op, err
}
