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
	mu     sync.Mutex
	wanted bool
	// chunks hold all changes that lie after the sequence from, up to to.
	chunks   [][]projections.Change
	from, to uint64
}

func (f *feed) advance(to uint64, changes []projections.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.wanted = f.wanted && f.to-f.from < maxFeed; f.wanted {
		f.chunks = append(f.chunks, changes)
	} else {
		f.chunks, f.from = nil, to
	}
	f.to = to
}

func (f *feed) take() (chunks [][]projections.Change, from, to uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	chunks, from, to = f.chunks, f.from, f.to
	f.chunks, f.from, f.wanted = nil, to, true
	return chunks, from, to
}

// Changes visits, in order, the changes after a sequence that this process has
// followed so far, and returns the sequence up to which they are complete.
func (t *Tenant) Changes(ctx context.Context, after uint64, visit func(projections.Change) error) (upTo uint64, err error) {
	visitAll := func(changes []projections.Change) error {
		for i := range changes {
			if changes[i].Seq <= after {
				continue
			}
			if err := visit(changes[i]); err != nil {
				return err
			}
		}
		return nil
	}
	recent, from, to := t.feed.take()
	if after < from {
		err = t.log.Follow(ctx, after, func(chunk []events.Stored) error {
			more := chunk[len(chunk)-1].Seq < from
			_, changes := t.read(slices.DeleteFunc(chunk, func(s events.Stored) bool { return s.Seq > from }))
			if err := visitAll(changes); err != nil || more {
				return err
			}
			return stream.ErrStop
		})
	}
	for i := 0; err == nil && i < len(recent); i++ {
		err = visitAll(recent[i])
	}
	return max(after, to), err
}
