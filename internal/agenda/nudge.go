package agenda

import (
	"context"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/events"
)

// listenForNudges ends an operation's backoff when its subject arrives on the task's NudgeSubject.
func (a *agenda) listenForNudges(ctx context.Context) (stop func()) {
	if a.NudgeSubject == "" {
		return func() {}
	}
	sub, err := a.store.Options().Conn.Subscribe(a.NudgeSubject, func(msg *nats.Msg) {
		if address, err := events.ParseSubject(string(msg.Data)); err == nil {
			a.nudge(ctx, address)
		}
	})
	if err != nil {
		a.store.Options().Log.Warn("cannot listen for nudges", "task", a.Name, "error", err)
		return func() {}
	}
	return func() { _ = sub.Unsubscribe() } // It fails only on a closed connection.
}

func (a *agenda) nudge(ctx context.Context, address events.Address) {
	t, err := a.store.Tenant(ctx, address.Tenant)
	if err != nil {
		return
	}
	a.mu.Lock()
	if it := a.items[address]; it != nil {
		it.backoff = 0
	}
	a.mu.Unlock()
	if row, open := t.Row(address); open {
		a.offer(t, row)
	}
}
