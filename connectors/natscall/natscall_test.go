package natscall_test

import (
	"context"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/connectors/natscall"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/verifiers/natscheck"
)

const (
	create = "countersign.ext.tickets.create"
	check  = "countersign.ext.tickets.check"
)

// tickets is a user's service.
type tickets struct {
	mu    sync.Mutex
	fault conformance.Fault
	made  map[events.Digest][]string
}

func (s *tickets) answer(subject string, request natscall.Request) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	made := s.made[request.EffectID]
	switch {
	case subject == check && len(made) == 0:
		return `{"answer":"absent","reason":"no_ticket"}`
	case subject == check && made[0] == string(request.Action):
		return `{"answer":"present","reason":"ticket"}`
	case subject == check:
		return `{"answer":"unknown","reason":"mismatch"}`
	case s.fault == conformance.Refuse:
		return `{"outcome":"failed_after_send"}`
	}
	s.made[request.EffectID] = append(made, string(request.Action))
	if s.fault != conformance.Healthy {
		return ""
	}
	return `{"outcome":"succeeded"}`
}

func serve(t *testing.T, conn *nats.Conn, answer func(string, natscall.Request) string) *nats.Subscription {
	sub, err := conn.Subscribe("countersign.ext.tickets.*", func(m *nats.Msg) {
		var request natscall.Request
		if err := json.Unmarshal(m.Data, &request); err != nil {
			t.Error(err)
		}
		if reply := answer(m.Subject, request); reply != "" {
			_ = m.Respond([]byte(reply))
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sub.Unsubscribe() })
	return sub
}

func TestConformance(t *testing.T) {
	conn := brokertest.Start(t)
	conformance.Run(t, func(t *testing.T) conformance.Rig {
		s := &tickets{made: map[events.Digest][]string{}}
		sub := serve(t, conn, s.answer)
		connector, _ := natscall.New(natscall.Config{Subject: create}, conn)
		verifier, _ := natscheck.New(natscall.Config{Subject: check}, conn)
		return conformance.Rig{
			Connector: connector, Verifier: verifier, Action: []byte(`{"n":10.10,"s":"\u00e9"}`), OtherAction: []byte(`{"n":2}`),
			Inject: func(fault conformance.Fault) {
				s.mu.Lock()
				defer s.mu.Unlock()
				if s.fault = fault; fault == conformance.Down {
					_ = sub.Unsubscribe()
				}
			},
			Count: func(id events.Digest) int {
				s.mu.Lock()
				defer s.mu.Unlock()
				return len(s.made[id])
			},
		}
	})
}

func TestReplies(t *testing.T) {
	conn := brokertest.Start(t)
	target := targettest.Open(t, targettest.Parse(t, "nats: {subject: "+create+"}, verify: {nats: {subject: "+check+"}}"), targets.Env{NATS: conn})
	unclear := events.Result{Outcome: events.UnknownOutcome, Class: "unclear-answer"}
	for _, c := range []struct {
		reply  string
		result events.Result
		answer events.Answer
	}{
		{`{"outcome":"succeeded","answer":"present","external_id":"T-1","extra":1}`, events.Result{Outcome: events.Succeeded, ExternalID: "T-1"}, events.Present},
		{`{"external_id":7,"outcome":"succeeded","answer":"present"}`, events.Result{Outcome: events.Succeeded, Dropped: true}, events.Present},
		{`{"outcome":"succeeded","outcome":"failed_before_send","answer":"absent","answer":"present"}`, unclear, events.Unknown},
		{`{"outcome":"failed_before_send","answer":"absent"`, unclear, events.Unknown},
		{`{"ok":true}`, unclear, events.Unknown},
		{`OK`, unclear, events.Unknown},
	} {
		t.Run(c.reply, func(t *testing.T) {
			serve(t, conn, func(subject string, request natscall.Request) string {
				if subject == create && request.Deadline.IsZero() {
					t.Error("the request has no deadline")
				}
				return c.reply
			})
			effect := targettest.Effect(`{}`)
			if got := target.Call(t.Context(), effect); !reflect.DeepEqual(got, c.result) {
				t.Errorf("got %+v, want %+v", got, c.result)
			}
			if got := targettest.Verify(t, target, effect); got.Answer != c.answer {
				t.Errorf("got %+v, want %s", got, c.answer)
			}
		})
	}
}

func TestARequestIsNotLeftInTheReconnectBuffer(t *testing.T) {
	conn, err := nats.Connect(brokertest.Start(t).ConnectedUrl(), nats.ReconnectWait(time.Hour), nats.SetCustomDialer(&dialOnce{}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := conn.ForceReconnect(); err != nil {
		t.Fatal(err)
	}
	brokertest.Eventually(t, "the client is reconnecting", conn.IsReconnecting)
	connector, _ := natscall.New(natscall.Config{Subject: create}, conn)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if r := connector.Call(ctx, targettest.Effect(`{}`)); r.Outcome != events.FailedBeforeSend {
		t.Errorf("got %+v", r)
	}
}

type dialOnce struct{ used atomic.Bool }

func (d *dialOnce) Dial(network, address string) (net.Conn, error) {
	if d.used.Swap(true) {
		return nil, net.ErrClosed
	}
	return net.Dial(network, address)
}
