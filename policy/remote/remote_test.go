package remote_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/policy/remote"
)

func TestOnlyAClearAnswerCounts(t *testing.T) {
	conn := brokertest.Start(t)
	authority := remote.Authority{Conn: conn}
	question := policy.Case{Action: jsontext.Value(`{"amount":10.10}`)}
	if _, err := authority.Authorize(t.Context(), question); err == nil {
		t.Error("nobody answered, yet there is no error")
	}

	replies := make(chan string, 1)
	_, err := conn.Subscribe("countersign.ext.authority.*", func(m *nats.Msg) {
		if m.Subject == remote.AuthorizeSubject && !strings.Contains(string(m.Data), "10.10") {
			t.Errorf("the action arrived changed: %s", m.Data)
		}
		_ = m.Respond([]byte(<-replies))
	})
	if err != nil {
		t.Fatal(err)
	}
	for reply, want := range map[string]struct{ allowed, unreachable bool }{
		`{"allowed":true}`: {allowed: true}, `{"allowed":false}`: {}, `{"error":"db down"}`: {unreachable: true}, `yes`: {unreachable: true},
	} {
		replies <- reply
		if got, err := authority.Authorize(t.Context(), question); got.Allowed != want.allowed || (err != nil) != want.unreachable {
			t.Errorf("%s gave %+v, %v", reply, got, err)
		}
	}
	for reply, want := range map[string]struct {
		roles       int
		unreachable bool
	}{`{"roles":["reviewer"]}`: {roles: 1}, `{"roles":[]}`: {}, `{"error":"db down"}`: {unreachable: true}} {
		replies <- reply
		if got, err := authority.Principal(t.Context(), events.Scope{}, "ann"); len(got.Roles) != want.roles || (err != nil) != want.unreachable {
			t.Errorf("%s gave %+v, %v", reply, got, err)
		}
	}
}
