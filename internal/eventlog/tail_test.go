package eventlog_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/stream"
)

// blind says that its client is alone, even while another writes.
type blind struct{ stream.Local }

func (blind) Alone() bool { return true }

func TestATailWithoutItsConsumerMissesNoOtherWriter(t *testing.T) {
	t.Parallel()
	conn := brokertest.Start(t)
	if err := eventlog.Create(t.Context(), conn, "acme", 1); err != nil {
		t.Fatal(err)
	}
	local := brokertest.Connect(t, conn.ConnectedUrl())
	local.Opts.InProcessServer = blind{}
	own, ownErr := eventlog.Open(t.Context(), local, "acme")
	other, err := eventlog.Open(t.Context(), conn, "acme")
	if err != nil || ownErr != nil {
		t.Fatal(err, ownErr)
	}
	var mu sync.Mutex
	seen, stored := []string{""}, map[uint64]string{}
	ctx, cancel := context.WithCancel(t.Context())
	var tailing sync.WaitGroup
	defer tailing.Wait()
	defer cancel()
	tailing.Go(func() {
		_ = own.Tail(ctx, 0, func(chunk []events.Stored) error {
			mu.Lock()
			defer mu.Unlock()
			for _, s := range chunk {
				seen = append(seen, string(s.Data))
			}
			return nil
		})
	})
	write := func(log *eventlog.Log) {
		data := fmt.Sprint(len(stored))
		seq, err := log.Append(t.Context(), eventlog.Entry{Subject: events.LogRoot + ".acme.p." + data, Data: []byte(data), Signature: "s"})
		if err != nil {
			t.Fatal(err)
		}
		mu.Lock()
		defer mu.Unlock()
		stored[seq] = data
	}
	// The other writer is found out first by a gap, and then by a lull.
	for _, gap := range []bool{true, false} {
		brokertest.Eventually(t, "the consumer is gone", func() bool {
			write(own)
			info, err := stream.Stream{Conn: conn, Name: eventlog.StreamPrefix + "acme"}.Info(t.Context())
			return err == nil && info.State.Consumers == 0 && info.State.Msgs > 16
		})
		if write(other); gap {
			write(own)
		}
		brokertest.Eventually(t, "the tail has every message", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(seen) > len(stored)
		})
	}
	for seq, data := range stored {
		if seen[seq] != data {
			t.Errorf("place %d of the tail holds %q, and the log %q", seq, seen[seq], data)
		}
	}
}
