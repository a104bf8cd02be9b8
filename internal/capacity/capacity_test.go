package capacity_test

import (
	"errors"
	"log/slog"
	"testing"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/capacity"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/store/storetest"
)

func TestOpenAttemptsHoldTheirRoom(t *testing.T) {
	set, log := storetest.Must(keys.Generate())(t), slog.New(slog.DiscardHandler)
	server := storetest.Must(broker.Start(t.TempDir(), "127.0.0.1:0", set, log))(t)
	defer server.Stop()
	conn := storetest.Must(broker.Dialer{URL: server.URL(), Keys: set, Log: log}.Connect(keys.Worker))(t)
	defer conn.Close()
	open := 0
	gauge := capacity.New(capacity.Options{
		Conn: conn, Log: log, OpenAttempts: func() int { return open },
		Limits: func() capacity.Limits { return capacity.Limits{Bytes: 1 << 20} },
	})
	refused := func(e events.Event) bool {
		ended, err := gauge.Admit(e, 1000)
		if err == nil {
			ended()
		}
		return errors.Is(err, store.ErrStorageLow)
	}
	refresh := func() {
		if err := gauge.Refresh(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if !refused(events.Proposed{}) {
		t.Error("a proposal is admitted before any reading")
	}
	for refresh(); !refused(events.Intent{}) && open < 1000; {
		open++
	}
	const largestOutcome = 32 << 10
	if open == 0 || open*largestOutcome > 1<<20 {
		t.Errorf("%d attempts were admitted to a store of 1 MiB", open)
	}
	open += 3
	refresh()
	for _, e := range []events.Event{events.Proposed{}, events.Intent{}, events.Approved{}} {
		if !refused(e) {
			t.Errorf("%T takes the room of open attempts", e)
		}
	}
	for _, e := range []events.Event{events.Outcome{}, events.Reconciled{}, events.Tombstoned{}, events.Purged{}, events.PrincipalRevoked{}} {
		if refused(e) {
			t.Errorf("%T is refused", e)
		}
	}
	open = 0
	if refresh(); refused(events.Intent{}) {
		t.Error("attempts that have ended still hold room")
	}
	storetest.Must(gauge.Admit(events.Proposed{}, 600<<10))(t)
	refresh()
	if _, err := gauge.Admit(events.Proposed{}, 600<<10); err == nil {
		t.Error("a reading forgot an append that is still on its way")
	}
}
