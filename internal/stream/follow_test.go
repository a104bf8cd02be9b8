package stream_test

import (
	"testing"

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
