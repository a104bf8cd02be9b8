package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
)

const (
	// doubtGrace gives a verifier the time to end a doubt before anyone is called.
	doubtGrace = 3 * time.Second
	// partingTimeout bounds the last save of a channel's place.
	partingTimeout = 2 * time.Second
)

// followLog sends what events give occasion for. The saved place never passes an unsent message.
func (r *route) followLog(ctx context.Context) error {
	saved, err := r.places.resume(ctx, r.Channel)
	if err != nil {
		return err
	}
	var done atomic.Uint64
	done.Store(saved)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return r.tenant.Log().Follow(ctx, done.Load(), func(chunk []events.Stored) error { return r.announce(ctx, chunk, &done) })
	})
	group.Go(func() error {
		for live := true; live; {
			live = stream.Sleep(ctx, period)
			if seq := done.Load(); seq != saved {
				saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
				// A place that cannot be saved costs only repeats after a restart, so sending goes on.
				if r.places.save(saving, r.Channel, seq) == nil {
					saved = seq
				}
				cancel()
			}
		}
		return nil
	})
	return group.Wait()
}

// announce sends a chunk's messages, as many at a time as the channel takes, and moves done along.
func (r *route) announce(ctx context.Context, chunk []events.Stored, done *atomic.Uint64) error {
	var due []events.Record
	for _, stored := range chunk {
		if address, err := events.ParseSubject(stored.Subject); err != nil || address.Scope != r.Scope {
			continue
		}
		record, err := r.tenant.Verify(ctx, stored)
		if err != nil && !errors.Is(err, events.ErrCorrupt) {
			return err
		}
		if err == nil && r.Wants(occasion(record), record.Filing.Tier) {
			due = append(due, record)
		}
	}
	for batch := range slices.Chunk(due, r.Width()) {
		group, ctx := errgroup.WithContext(ctx)
		for _, record := range batch {
			group.Go(func() error {
				return r.deliver(ctx, func(ctx context.Context) (*channel.Message, error) { return r.aboutEvent(ctx, record) })
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		done.Store(batch[len(batch)-1].Link.Seq)
	}
	done.Store(chunk[len(chunk)-1].Seq)
	return nil
}

// followDoubts tells of each doubt once. It reads the index, because a doubt
// can begin with no event: a lease lapses, or a success stays unconfirmed.
func (r *route) followDoubts(ctx context.Context) error {
	if !slices.Contains(r.Events, channel.OutcomeUnknown) {
		return nil
	}
	told, err := r.places.doubts(ctx, r.Channel)
	for err == nil && stream.Sleep(ctx, period) {
		err = r.announceDoubts(ctx, told)
	}
	return err
}

func doubtID(row projections.Row) events.Digest {
	return events.Sum(fmt.Appendf(nil, "%s %s %d", channel.OutcomeUnknown, row.Address.Subject(), row.Standing.DoubtAt))
}

func (r *route) announceDoubts(ctx context.Context, told map[string]bool) error {
	open := map[string]bool{}
	for _, row := range r.tenant.Doubts(r.Project, r.store.Now().Add(-doubtGrace)) {
		doubt := doubtID(row).Hex()
		if open[doubt] = true; told[doubt] || !r.Wants(channel.OutcomeUnknown, row.Standing.Tier) {
			continue
		}
		if err := r.deliver(ctx, func(ctx context.Context) (*channel.Message, error) { return r.aboutDoubt(ctx, row) }); err != nil {
			return err
		}
		// As for a channel's place, a mark that is lost costs only a repeat.
		_ = r.places.markDoubt(context.WithoutCancel(ctx), r.Channel, doubt)
		told[doubt] = true
	}
	for doubt := range told {
		if !open[doubt] && r.places.forgetDoubt(ctx, r.Channel, doubt) == nil {
			delete(told, doubt)
		}
	}
	return nil
}
