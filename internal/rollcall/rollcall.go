// Package rollcall finds out which processes of a deployment are running, and
// with which generation of the signing keys.
package rollcall

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
)

const (
	subject = "countersign.pool.roll-call"
	// listenFor is how long answers are collected, since nobody knows how many to expect.
	listenFor = 500 * time.Millisecond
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

// Call lists the processes that answer in time.
func Call(ctx context.Context, conn *nats.Conn) ([]Process, error) {
	// A pool may not publish to an inbox.
	replies, err := conn.SubscribeSync(subject + "." + rand.Text())
	if err != nil {
		return nil, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if err := conn.PublishRequest(subject, replies.Subject, nil); err != nil {
		return nil, err
	}
	listening, cancel := context.WithTimeout(ctx, listenFor)
	defer cancel()
	var present []Process
	for {
		m, err := replies.NextMsgWithContext(listening)
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) {
			return present, ctx.Err()
		}
		var p Process
		if err == nil {
			err = json.Unmarshal(m.Data, &p)
		}
		if err != nil {
			return nil, err
		}
		present = append(present, p)
	}
}
