package targets_test

import (
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

func TestAServiceOnNATSUnderTheShippedAccounts(t *testing.T) {
	t.Parallel()
	s := start(t, "lag: 0s, backoff: 100ms, max_attempts: 20, nats: {subject: countersign.ext.tickets.create}, verify: {nats: {subject: countersign.ext.tickets.check}}")
	s.propose("job", "n", refund)
	if op := s.until("n", "tried", func(op api.Operation) bool { return op.Outcome != "" }); op.Outcome != events.FailedBeforeSend {
		t.Fatalf("with no service listening, got %+v", op)
	}

	key, err := nats.NkeyOptionFromSeed(filepath.Join(s.Dir, "keys", "ext-target.nk"))
	check(t, err)
	conn, err := nats.Connect(s.NATS, key)
	check(t, err)
	defer conn.Close()
	var tickets atomic.Int32
	_, err = conn.QueueSubscribe("countersign.ext.tickets.*", "tickets", func(m *nats.Msg) {
		reply := `{"answer":"present","reason":"found"}`
		if m.Subject == "countersign.ext.tickets.create" {
			tickets.Add(1)
			reply = `{"outcome":"succeeded","external_id":"T-1"}`
		}
		_ = m.Respond([]byte(reply))
	})
	check(t, err)
	if op := s.verified("n"); op.Receipt.ExternalID != "T-1" || tickets.Load() != 1 {
		t.Errorf("%d tickets for %+v", tickets.Load(), op)
	}
}
