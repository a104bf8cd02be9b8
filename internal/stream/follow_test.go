package stream_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/stream"
)

// A process that starts during a partition must wait, not exit, when its consumer is lost.
func TestALostConsumerIsAPassingFault(t *testing.T) {
	s := stream.Stream{Conn: brokertest.Start(t), Name: "S"}
	if err := s.Ensure(t.Context(), jetstream.StreamConfig{Subjects: []string{"s"}}); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Publish(t.Context(), nats.NewMsg("s")); err != nil {
		t.Fatal(err)
	}
	err := s.Follow(t.Context(), stream.Range{Filter: "s"}, func([]stream.Message) error {
		s.Conn.Close()
		return nil
	})
	if !stream.Passing(err) {
		t.Errorf("got %v", err)
	}
}

// The index of a million open reviews is a great many small messages.
func TestASlowReaderLosesNoneOfManySmallMessages(t *testing.T) {
	const count = 4 * nats.DefaultMaxChanLen
	s := stream.Stream{Conn: brokertest.Start(t), Name: "S"}
	if err := s.Ensure(t.Context(), jetstream.StreamConfig{Subjects: []string{"s"}, Storage: jetstream.MemoryStorage}); err != nil {
		t.Fatal(err)
	}
	for n := range count {
		var err error
		if (count-1-n)%10_000 == 0 {
			_, err = s.Publish(t.Context(), nats.NewMsg("s")) // Waits for the server to catch up.
		} else {
			err = s.Conn.Publish("s", nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	read, before := 0, s.Conn.Stats().InMsgs
	err := s.Follow(t.Context(), stream.Range{Filter: "s", Finite: true}, func(chunk []stream.Message) error {
		// The server sends more at a time the more is taken, so the reader stalls a while in.
		if read += len(chunk); read > count/2 && read-len(chunk) <= count/2 {
			for got := before; got != s.Conn.Stats().InMsgs; time.Sleep(100 * time.Millisecond) {
				got = s.Conn.Stats().InMsgs
			}
		}
		return nil
	})
	if err != nil || read != count {
		t.Errorf("read %d of %d: %v", read, count, err)
	}
}
