package checkpoint

import (
	"context"
	"errors"
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/policy"
)

const (
	// deposedFor is longer than a leader that has lost its cluster goes on answering reads.
	deposedFor = 25 * time.Second
	// clockSlack allows for the clocks of the processes that wrote the lost events.
	clockSlack = time.Minute
)

// Holds reports whether the log still holds the last event of the checkpoint, or has purged it.
// A log that has grown again after a loss holds another event at that sequence.
func Holds(ctx context.Context, t *store.Tenant, c Checkpoint) (bool, error) {
	for retry := (stream.Retry{Patience: deposedFor}); c.Size > 0; {
		state, err := t.Log().State(ctx)
		if err != nil {
			return false, err
		}
		if state.LastSeq >= c.Size {
			s, err := t.Log().Get(ctx, c.Last.Seq)
			if err != nil || s.Seq != 0 {
				return events.Sum(s.Data) == c.Last.Hash, err
			}
			if listed, err := purged(ctx, t, c.Last); listed || err != nil {
				return listed, err
			}
		}
		if state.Replicas == 1 || !retry.Wait(ctx) {
			return false, ctx.Err()
		}
	}
	return true, nil
}

func purged(ctx context.Context, t *store.Tenant, event Anchor) (listed bool, err error) {
	var unreadable error
	err = t.Log().Scan(ctx, event.Subject, event.Seq, func(s events.Stored) bool {
		var links []events.Link
		links, unreadable = ErasedBy(ctx, t, s)
		listed = slices.Contains(links, event.Link)
		return !listed && unreadable == nil
	})
	return listed, errors.Join(err, unreadable)
}

// Inspect loads a tenant's checkpoint, and names the loss if the log does not bear it out.
func (f Folder) Inspect(ctx context.Context, t *store.Tenant, keys []string) (Checkpoint, events.RecoveryCause, error) {
	c, err := f.Load(t.Name(), keys)
	switch {
	case err != nil && !errors.Is(err, ErrInvalid):
		return c, "", err
	case exists(f.restored(t.Name())):
		return c, events.Restored, nil
	case err != nil:
		return c, events.BadCheckpoint, nil
	}
	if holds, err := Holds(ctx, t, c); holds || err != nil {
		return c, "", err
	}
	return c, events.BehindCheckpoint, nil
}

// Explained reports whether the log has had a recovery since this loss, which another copy of the service may have started.
func Explained(control *policy.Control, c Checkpoint, cause events.RecoveryCause) bool {
	return (cause == events.BehindCheckpoint || cause == events.UnexplainedGap) && control.Recovery.At.After(c.Recovery)
}

// lostFrom is a time before all that a shortened log has lost, or zero if the log has grown since.
func lostFrom(ctx context.Context, t *store.Tenant, c Checkpoint, cause events.RecoveryCause) time.Time {
	end, err := t.Log().LastSeq(ctx)
	if err != nil || (cause != events.Restored && (cause != events.BehindCheckpoint || end >= c.Size)) {
		return time.Time{}
	}
	s, err := t.Log().Get(ctx, end)
	r, unverified := t.Verify(ctx, s)
	// This process may itself have written a control event, when it seeded the config.
	if err != nil || unverified != nil || !r.Address.IsOperation() || (c.Size > 0 && r.Time.After(c.Time)) {
		return time.Time{}
	}
	return r.Time.Add(-clockSlack)
}
