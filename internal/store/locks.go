package store

import (
	"context"
	"sync"

	"countersign.example/countersign/events"
)

// locks lets one process's writers to a chain take turns, where a race would
// sink a whole batch. Safety does not rest on it: the compare-and-swap decides.
type locks struct {
	mu   sync.Mutex
	held map[events.Address]chan struct{}
}

func (l *locks) lock(ctx context.Context, address events.Address) error {
	for {
		l.mu.Lock()
		released, taken := l.held[address]
		if !taken {
			if l.held == nil {
				l.held = map[events.Address]chan struct{}{}
			}
			l.held[address] = make(chan struct{})
		}
		l.mu.Unlock()
		if !taken {
			return nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *locks) unlock(address events.Address) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.held[address])
	delete(l.held, address)
}
