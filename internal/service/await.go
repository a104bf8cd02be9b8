package service

import (
	"context"
	"fmt"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

const defaultWait = 30 * time.Second

// await waits on what this process already knows, and answers from the leader's
// head. The one answer that needs no read is a verified success stored during the wait.
func (c *call) await(ctx context.Context, r api.AwaitRequest) (api.Operation, error) {
	wait := r.Timeout.Or(defaultWait)
	if wait > api.MaxWait {
		return api.Operation{}, inMember("timeout", fmt.Errorf("%w of %s; await again to wait longer", screen.ErrTooLarge, api.MaxWait))
	}
	address, err := c.address(r.Ref)
	if err != nil {
		return api.Operation{}, err
	}
	changed, stop := c.tenant.Watch(address)
	defer stop()
	timeout := time.NewTimer(wait)
	defer timeout.Stop()

	live := c.tenant.ControlLater()
	for woken, last := false, false; ; woken = true {
		op, cached := c.tenant.Cached(address)
		row, open := c.tenant.Row(address)
		b := c.brief(op)
		if last || b.Settled || !cached || !open || row.Seq != op.Head.Seq || !c.seemsToRead(op) {
			reply, err := c.answerWait(ctx, live, op, address, woken && cached && b.Confirmed && b.Verified)
			if err != nil || last || reply.Settled {
				return reply, err
			}
		}
		select {
		case <-changed:
		case <-timeout.C:
			last = true
		case <-c.stopping:
			last = true
		case <-ctx.Done():
			return api.Operation{}, refuse(api.CodeUnavailable, "the wait was cut short")
		}
	}
}

// seemsToRead only decides whether to wait before asking, so it may go by cached roles.
func (c *call) seemsToRead(op review.Operation) bool {
	c.project = c.tenant.CachedControl().Project(c.caller.Project)
	c.who = c.project.Principals[c.caller.Name]
	return c.Gate.Outside == nil && c.reads(op)
}

// answerWait looks up the caller's roles afresh, so one who was revoked while waiting learns nothing more.
func (c *call) answerWait(ctx context.Context, live controlRead, op review.Operation, address events.Address, final bool) (api.Operation, error) {
	control, err := live(ctx)
	if err == nil {
		err = c.identifyUnder(ctx, control)
	}
	switch {
	case err != nil:
		return api.Operation{}, err
	case final && c.reads(op):
		return c.render(op), nil
	}
	return c.get(ctx, api.Ref{Handle: address.Handle})
}

type controlRead = func(context.Context) (*policy.Control, error)
