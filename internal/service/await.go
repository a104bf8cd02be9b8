package service

import (
	"context"
	"fmt"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/internal/screen"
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

	for woken, last := false, false; ; woken = true {
		op, cached := c.tenant.Cached(address)
		row, open := c.tenant.Row(address)
		known, b := cached && c.reads(op), c.brief(op)
		if known && woken && b.Confirmed && b.Verified {
			return c.render(op), nil
		}
		if last || b.Settled || !known || !open || row.Seq != op.Head.Seq {
			reply, err := c.get(ctx, api.Ref{Handle: address.Handle})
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
		// A caller who was revoked while waiting learns nothing more.
		if control := c.tenant.CachedControl(); control.Seq > c.control.Seq || c.Gate.Outside != nil {
			if err := c.identifyUnder(ctx, control); err != nil {
				return api.Operation{}, err
			}
		}
	}
}
