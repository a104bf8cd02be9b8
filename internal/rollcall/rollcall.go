// Package rollcall finds out which processes of a deployment are running, and
// with which generation of the signing keys.
package rollcall

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/internal/stream"
)

const (
	subject = "countersign.pool.roll-call"
	// connections is where every server reports on the connections of the asker's own account.
	connections = "$SYS.REQ.ACCOUNT.PING.CONNZ"
	// listenFor is how long the replies to one request are collected.
	listenFor = 500 * time.Millisecond
	// patience is how long a connected process may stay silent.
	patience = 8 * time.Second
)

// Process is one answer.
type Process struct {
	Roles []string `json:"roles"`
	Host  string   `json:"host"`
	PID   int      `json:"pid"`
	// Generation is the oldest generation with which the process may still store an event.
	Generation int `json:"generation"`
}

// Answer replies to each roll call until the connection closes.
func Answer(conn *nats.Conn, describe func() Process) error {
	_, err := conn.Subscribe(subject, func(m *nats.Msg) {
		if data, err := json.Marshal(describe()); err == nil {
			_ = m.Respond(data) // Without a connection there is nobody to tell.
		}
	})
	if err != nil {
		return err
	}
	return conn.Flush()
}

// Call lists the running processes. It fails if one is connected and does not
// answer, since silence says nothing of its keys.
func Call(ctx context.Context, conn *nats.Conn) ([]Process, error) {
	for retry := (stream.Retry{Patience: patience}); ; {
		expected, err := connected(ctx, conn)
		var present []Process
		if err == nil {
			present, err = gather[Process](ctx, conn, subject, "")
		}
		if err == nil && len(present) < expected {
			err = fmt.Errorf("%d of %d connected processes do not answer; let them go on or stop them, and try again", expected-len(present), expected)
		}
		if err == nil || !retry.Wait(ctx) {
			return present, err
		}
	}
}

// connected counts the connections that listen for a roll call.
func connected(ctx context.Context, conn *nats.Conn) (count int, err error) {
	type report struct {
		Data struct {
			Connections int `json:"num_connections"`
		} `json:"data"`
	}
	reports, err := gather[report](ctx, conn, connections, `{"filter_subject":"`+subject+`"}`)
	if err == nil && len(reports) == 0 {
		err = errors.New("no NATS server says who is connected")
	}
	for _, r := range reports {
		count += r.Data.Connections
	}
	return count, err
}

// gather collects the replies to one request, until the time is up.
func gather[Reply any](ctx context.Context, conn *nats.Conn, to, body string) (all []Reply, err error) {
	// A pool may not publish to an inbox.
	replies, err := conn.SubscribeSync(subject + "." + rand.Text())
	if err != nil {
		return nil, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if err := conn.PublishRequest(to, replies.Subject, []byte(body)); err != nil {
		return nil, err
	}
	listening, cancel := context.WithTimeout(ctx, listenFor)
	defer cancel()
	for {
		m, err := replies.NextMsgWithContext(listening)
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) {
			return all, ctx.Err()
		}
		var reply Reply
		if err == nil {
			err = json.Unmarshal(m.Data, &reply)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, reply)
	}
}
