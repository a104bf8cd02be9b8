package service

import (
	"cmp"
	"context"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/review"
)

func (c *call) resolve(ctx context.Context, r api.ResolveRequest) (api.Operation, error) {
	if r.Happened == nil {
		return api.Operation{}, inMember("happened", errMissing)
	}
	if err := cmp.Or(checkRequired("reason", r.Reason), checkRequired("evidence", r.Evidence)); err != nil {
		return api.Operation{}, err
	}
	word := events.Resolved{Act: events.Act{Version: r.Version, By: c.caller.Name, Reason: r.Reason}, Happened: *r.Happened, Evidence: r.Evidence}
	return c.change(ctx, r.Ref, (*call).tends, func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Resolve(word, now)
	})
}

// verdictWait is how long verify waits to show a new verdict. An unchanged one adds no event.
const verdictWait = 2 * time.Second

func (c *call) verify(ctx context.Context, ref api.Ref) (api.Operation, error) {
	op, err := c.load(ctx, ref, (*call).tends)
	if err != nil {
		return api.Operation{}, err
	}
	if _, at := op.Unverified(); at.IsZero() && !op.AwaitsCheck() {
		return c.render(op), nil
	}
	changed, stop := c.tenant.Watch(op.Address)
	defer stop()
	if err := c.verifyNow(op.Address); err != nil {
		return api.Operation{}, err
	}
	select {
	case <-changed:
	case <-time.After(verdictWait):
	}
	return c.get(ctx, ref)
}

func (c *call) verifyNow(address events.Address) error {
	return c.Store.Options().Conn.Publish(store.VerifySubject, []byte(address.Subject()))
}
