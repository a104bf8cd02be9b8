package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// stack owns the parts of a process and stops them last to first.
type stack struct {
	// ctx ends when the process is told to stop or a part fails.
	ctx    context.Context
	cancel context.CancelFunc
	stops  []func()

	mu  sync.Mutex
	err error
}

func newStack(ctx context.Context) *stack {
	ctx, cancel := context.WithCancel(ctx)
	return &stack{ctx: ctx, cancel: cancel}
}

// fail records the first failure. What fails because the process is stopping is none.
func (s *stack) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && !errors.Is(err, context.Canceled) {
		s.err = err
	}
	s.cancel()
}

func (s *stack) onStop(stop func()) { s.stops = append(s.stops, stop) }

// run starts a part whose context ends only when its turn to stop comes.
func (s *stack) run(name string, part func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := part(ctx); err != nil {
			s.fail(fmt.Errorf("%s: %w", name, err))
		}
	}()
	s.onStop(func() {
		cancel()
		<-done
	})
}

// await waits for a part that has no way to announce itself.
func (s *stack) await(ready func() bool) error {
	for !ready() {
		select {
		case <-s.ctx.Done():
			return context.Canceled
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

func (s *stack) stop() error {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
