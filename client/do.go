package client

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

// Attempt is what Do hands to the function that makes the call.
type Attempt struct {
	// Action is the approved action, which an edit may have changed.
	Action jsontext.Value
	// EffectID goes to the target as its idempotency key or marker.
	EffectID events.Digest
	Number   int
}

// Errors with which Do's function can say how far it got. Any other error is an unknown outcome.
var (
	// ErrNotSent means that provably nothing left the process; the attempt is retried.
	ErrNotSent = errors.New("nothing was sent")
	// ErrRefused means that the target definitely refused.
	ErrRefused = errors.New("the target refused")
)

// Errors of Do.
var (
	// ErrStopped means that the operation ended without an effect.
	ErrStopped = errors.New("the operation ended without an effect")
	// ErrUnknownOutcome means that the effect may have happened. Do not make the call by other means.
	ErrUnknownOutcome = errors.New("the outcome is unknown")
)

// finishTimeout is how long Do keeps trying to store an outcome, even after its context has ended.
const finishTimeout = 2 * time.Minute

// Do runs a caller-run operation at most once, however often it is called and
// whatever crashed in between. It waits for review, calls run if this process is
// the one to act, and returns nil only if the effect has happened.
//
// The context of run ends if the lease cannot be renewed. A nil error from run is
// a success; the Result it returns carries the receipt. The request's Nonce is ignored.
func (c *Client) Do(ctx context.Context, request api.BeginRequest, run func(context.Context, Attempt) (events.Result, error)) (api.Operation, error) {
	var runErr error
	var told string
	for {
		request.Nonce = rand.Text()
		asked := time.Now()
		op, err := Call(ctx, c, api.Begin, request)
		if err == nil && op.Next == api.NextRun {
			result, failure := c.attempt(ctx, request, op, asked, run)
			runErr = failure
			op, err = c.finish(ctx, api.FinishRequest{Ref: api.Ref{ID: op.ID}, Nonce: request.Nonce, EffectID: op.EffectID, Result: result})
			if op.Next == api.NextVerify {
				return op, errors.Join(ErrUnknownOutcome, runErr)
			}
		}
		switch {
		case err != nil:
			return op, errors.Join(err, runErr)
		case op.Next == api.NextSkip:
			return op, nil
		case op.Next == api.NextStop:
			return op, errors.Join(ErrStopped, runErr)
		case op.Next == api.NextVerify && (op.Verdict.Answer != "" || op.Settled):
			return op, ErrUnknownOutcome
		}
		if c.onWait != nil && op.Advice != told {
			told = op.Advice
			c.onWait(op)
		}
		if err := c.waitForChange(ctx, op); err != nil {
			return op, err
		}
	}
}

// OnWait sets a function that Do calls when it starts to wait for something new.
// Set it before the client is shared.
func (c *Client) OnWait(notify func(api.Operation)) { c.onWait = notify }

// waitForChange returns when begin may have something new to say.
func (c *Client) waitForChange(ctx context.Context, op api.Operation) error {
	if op.Status.InReview() {
		_, err := c.Await(ctx, op.ID)
		return err
	}
	if !pause(ctx, 2*retryPause) {
		return ctx.Err()
	}
	return nil
}

// attempt calls run while it keeps the lease. It measures the lease on its own
// clock from before it asked, so skew and slow replies only shorten it.
func (c *Client) attempt(ctx context.Context, request api.BeginRequest, op api.Operation, asked time.Time,
	run func(context.Context, Attempt) (events.Result, error),
) (result events.Result, err error) {
	lease := request.Lease.Or(api.DefaultLease)
	if time.Since(asked) >= lease || ctx.Err() != nil {
		return events.Result{Outcome: events.FailedBeforeSend, Class: events.ClassLeaseLapsed}, ctx.Err()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		c.keepLease(ctx, api.RenewRequest{Ref: api.Ref{ID: op.ID}, Nonce: request.Nonce, Lease: request.Lease}, asked, lease)
	}()
	defer func() {
		if recover() != nil {
			result, err = events.Result{Outcome: events.UnknownOutcome, Class: events.ClassPanic}, errors.New("the function panicked")
		}
	}()
	result, err = run(ctx, Attempt{Action: op.Action, EffectID: op.EffectID, Number: op.Attempts})
	switch {
	case errors.Is(err, ErrNotSent):
		result.Outcome = events.FailedBeforeSend
	case errors.Is(err, ErrRefused):
		result.Outcome = events.FailedAfterSend
	case err != nil:
		result.Outcome = events.UnknownOutcome
	case result.Outcome == "":
		result.Outcome = events.Succeeded
	}
	return result, err
}

// keepLease returns when the lease is lost or ctx ends.
func (c *Client) keepLease(ctx context.Context, request api.RenewRequest, from time.Time, lease time.Duration) {
	for pause(ctx, time.Until(from.Add(lease/3))) {
		within, cancel := context.WithDeadline(ctx, from.Add(lease))
		from = time.Now()
		_, err := insist(within, c, api.Renew, request)
		cancel()
		if err != nil {
			return
		}
	}
}

func (c *Client) finish(ctx context.Context, request api.FinishRequest) (api.Operation, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	request.Result = screen.Result(request.Result) // Malformed fields would keep the request from being sent.
	return insist(ctx, c, api.Finish, request)
}

// insist is Call that also waits out an overload.
func insist[Request any](ctx context.Context, c *Client, verb api.Verb[Request, api.Operation], request Request) (api.Operation, error) {
	for {
		op, err := Call(ctx, c, verb, request)
		if api.CodeOf(err) != api.CodeBusy || !pause(ctx, retryPause) {
			return op, err
		}
	}
}
