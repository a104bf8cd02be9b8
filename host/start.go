package host

import (
	"cmp"
	"context"
	"sync"
)

// Start is Run in the background. It returns when the roles are at work, and
// replaces o.Ready. stop, which is never nil, shuts down and returns Run's error.
func Start(ctx context.Context, o Options) (address Address, stop func() error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	ready, done := make(chan Address, 1), make(chan error, 1)
	o.Ready = func(address Address) { ready <- address }
	go func() { done <- Run(ctx, o) }()
	select {
	case address = <-ready:
		return address, sync.OnceValue(func() error {
			cancel()
			return <-done
		}), nil
	case err := <-done:
		cancel()
		return address, func() error { return nil }, cmp.Or(err, context.Canceled)
	}
}
