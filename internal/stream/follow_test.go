package stream_test

import (
	"errors"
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
		err := s.Conn.Publish("s", nil)
		if n%10_000 == 0 && err == nil {
			_, err = s.Last(t.Context(), "s") // Lets the server keep up.
		}
		if err != nil && !errors.Is(err, stream.ErrNoMessage) {
			t.Fatal(err)
		}
	}
	brokertest.Eventually(t, "all are stored", func() bool {
		last, _ := s.Last(t.Context(), "s")
		return last.Seq == count
	})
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
