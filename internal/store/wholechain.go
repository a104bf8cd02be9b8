package store

import (
	"context"
	"slices"

	"countersign.example/countersign/events"
)

// WholeChain returns every event of a control-root chain, oldest first. Its
// error wraps events.ErrCorrupt if one is missing or does not verify.
func (t *Tenant) WholeChain(ctx context.Context, address events.Address) ([]events.Event, error) {
	if err := t.check(address, false); err != nil {
		return nil, err
	}
	head, err := t.log.Last(ctx, address.Subject())
	if err != nil || head.Seq == 0 {
		return nil, err
	}
	keys, err := t.keysAt(ctx, head.Seq)
	if err != nil {
		return nil, err
	}
	var chain []events.Event
	r, err := t.lastGenuine(ctx, head)
	for err == nil && r.Event != nil {
		chain = append(chain, r.Event)
		want := r.Prev
		if want.Seq == 0 {
			break
		}
		var stored events.Stored
		if stored, err = t.log.Get(ctx, want.Seq); err != nil {
			break
		}
		if r, err = t.verify(stored, keys); err == nil && r.Link != want {
			err = events.Corrupt("an event does not link to the one before it")
		}
	}
	slices.Reverse(chain)
	return chain, err
}
