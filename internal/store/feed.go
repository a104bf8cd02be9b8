package store

import (
	"context"
	"slices"
	"sync"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
)

// maxFeed bounds the changes that wait for a projector. Past it they are read from the log again.
const maxFeed = 32_768

// feed keeps the follower's latest changes for a projector in the same process,
// which then needs no consumer and no verifying of its own.
type feed struct {
	mu      sync.Mutex
	wanted  bool
	changes []projections.Change
	// changes are all that lie after the sequence from, up to to.
	from, to uint64
}

func (f *feed) advance(to uint64, changes []projections.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.to = to
	if f.wanted = f.wanted && len(f.changes) < maxFeed; f.wanted {
		f.changes = append(f.changes, changes...)
	} else {
		f.changes, f.from = nil, to
	}
}

func (f *feed) take() (changes []projections.Change, from, to uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes, from, to = f.changes, f.from, f.to
	f.changes, f.from, f.wanted = nil, to, true
	return changes, from, to
}

// Changes hands over, in order, the changes after a sequence that this process
// has followed so far. With each part comes the sequence up to which it is complete.
func (t *Tenant) Changes(ctx context.Context, after uint64, handle func(changes []projections.Change, upTo uint64) error) error {
	recent, from, to := t.feed.take()
	if after < from {
		err := t.log.Follow(ctx, after, func(chunk []events.Stored) error {
			last := min(chunk[len(chunk)-1].Seq, from)
			chunk = slices.DeleteFunc(chunk, func(s events.Stored) bool { return s.Seq > from })
			if err := handle(changesOf(t.read(chunk)), last); err != nil || last < from {
				return err
			}
			return stream.ErrStop
		})
		if err != nil {
			return err
		}
	}
	if to <= max(after, from) {
		return nil
	}
	return handle(slices.DeleteFunc(recent, func(c projections.Change) bool { return c.Seq <= after }), to)
}
