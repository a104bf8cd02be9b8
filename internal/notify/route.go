package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
)

// The results of a try.
const (
	delivered = "delivered"
	failed    = "failed"
	declined  = "declined"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = time.Minute
	// longestAsked bounds a receiver's Retry-After.
	longestAsked = 15 * time.Minute
)

// route is one channel while this copy owns it.
type route struct {
	*Notifier
	Channel
	tenant *store.Tenant
	log    *slog.Logger

	mu sync.Mutex
	// waiting holds the time of each message that is under way.
	waiting map[events.Digest]time.Time
}

// keep runs a lane again after each fault of the log or the bucket.
func (r *route) keep(ctx context.Context, lane func(context.Context) error) {
	for last := ""; ; {
		err := lane(ctx)
		if err == nil || !stream.Sleep(ctx, period) {
			return
		}
		if err.Error() != last {
			last = err.Error()
			r.log.Warn("cannot read what to notify; trying again", "error", err)
		}
	}
}

// composer makes a message, or nil if there is no longer any reason to send it.
type composer func(context.Context) (*channel.Message, error)

// deliver tries until the message is taken or has become needless. It composes
// the message for each try, so that what is erased during an outage is not sent after it.
func (r *route) deliver(ctx context.Context, compose composer) error {
	var id events.Digest
	defer func() { r.track(id, time.Time{}) }()
	for pause, last := firstPause, ""; ; pause = min(2*pause, longestPause) {
		m, err := compose(ctx)
		if m == nil || err != nil {
			return err
		}
		id = m.ID
		r.track(id, m.Time)
		err = r.Sender.Send(ctx, *m)
		switch {
		case err == nil:
			r.count(delivered)
			return nil
		case errors.Is(err, channel.ErrDeclined):
			r.count(declined)
			r.log.Warn("the receiver declined a notification, which is not sent again", "event", m.Event, "handle", m.Handle)
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		}
		r.count(failed)
		if err.Error() != last {
			last = err.Error()
			r.log.Warn("cannot send a notification; trying again", "event", m.Event, "handle", m.Handle, "error", err)
		}
		wait := pause
		if failure, ok := errors.AsType[*channel.Failure](err); ok {
			wait = max(pause, min(failure.After, longestAsked))
		}
		if !stream.Sleep(ctx, wait) {
			return fmt.Errorf("stopped with a notification unsent: %w", ctx.Err())
		}
	}
}

func (r *route) count(result string) {
	r.tries.WithLabelValues(r.Tenant, r.Project, r.Name, result).Inc()
}

// track notes a message's time, or with the zero time forgets it.
func (r *route) track(id events.Digest, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting[id] = at; at.IsZero() {
		delete(r.waiting, id)
	}
}

func (r *route) oldest() (age time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, at := range r.waiting {
		age = max(age, r.store.Now().Sub(at))
	}
	return age
}
