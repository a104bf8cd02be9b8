package store

import (
	"context"
	"errors"

	"countersign.example/countersign/events"
)

// UpdateChain appends to a control-root chain of which only the last event
// counts. decide gets that event, or nil, and is called again after a lost race.
func (t *Tenant) UpdateChain(ctx context.Context, address events.Address, decide func(last events.Event) (events.Event, error)) error {
	if err := t.check(address, false); err != nil {
		return err
	}
	if address == events.ControlAddress(t.name) {
		return errors.New("every event of the control chain counts; use UpdateControl")
	}
	return t.contend(ctx, address, func() error {
		head, err := t.log.Last(ctx, address.Subject())
		if err != nil {
			return err
		}
		last, err := t.lastGenuine(ctx, head)
		if err != nil {
			return err
		}
		event, err := decide(last.Event)
		if err != nil || event == nil {
			return err
		}
		r := events.Record{Address: address, Revision: last.Revision + 1, Prev: last.Link, Time: t.store.Now(), Event: event}
		_, err = t.append(ctx, r, head.Seq)
		return err
	})
}

// LastOfChain reads the event that UpdateChain would decide on, or nil, and waits for no writer.
func (t *Tenant) LastOfChain(ctx context.Context, address events.Address) (events.Event, error) {
	if err := t.check(address, false); err != nil {
		return nil, err
	}
	head, err := t.log.Last(ctx, address.Subject())
	if err != nil {
		return nil, err
	}
	last, err := t.lastGenuine(ctx, head)
	return last.Event, err
}

// lastGenuine returns the head, unless that is junk or an old event published again.
func (t *Tenant) lastGenuine(ctx context.Context, head events.Stored) (events.Record, error) {
	var last events.Record
	if head.Seq == 0 {
		return last, nil
	}
	keys, err := t.keysAt(ctx, head.Seq)
	if err != nil {
		return last, err
	}
	r, err := t.verify(head, keys)
	if errors.Is(err, events.ErrNewerFormat) || (err == nil && *head.After == r.Prev.Seq) {
		return r, err
	}
	err = t.log.Scan(ctx, head.Subject, 0, func(s events.Stored) bool {
		if r, err := t.verify(s, keys); err == nil && r.Revision > last.Revision {
			last = r
		}
		return s.Seq < head.Seq
	})
	return last, err
}
