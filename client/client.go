// Package client calls Countersign over NATS as one principal.
//
// Every command is safe to repeat, so a call whose reply is lost is sent again
// until its context ends. A refusal is an *api.Error.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

const (
	// callTimeout bounds a call whose context has no deadline.
	callTimeout = 30 * time.Second
	// replyTimeout is how long one try waits for its reply.
	replyTimeout = 10 * time.Second
	retryPause   = 100 * time.Millisecond
	// awaitSlice keeps a long wait from outliving the process that serves it.
	awaitSlice = 5 * time.Second
)

// ErrNoAnswer means that the command may or may not have been stored. Sending it again is safe.
var ErrNoAnswer = errors.New("no answer from the review service")

// Client is safe for concurrent use.
type Client struct {
	conn   *nats.Conn
	caller api.Caller
	onWait func(api.Operation)
}

// Connect opens a connection, which it keeps up until Close. Options, such as
// nats.RootCAs, go to the NATS client.
func Connect(url string, credentials Credentials, options ...nats.Option) (*Client, error) {
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Nkey(credentials.PublicKey, credentials.key.Sign),
		nats.CustomInboxPrefix(credentials.InboxPrefix()),
		nats.MaxReconnects(-1), nats.ReconnectWait(retryPause), nats.IgnoreAuthErrorAbort(),
		// A command that was given up on must not be delivered after a reconnection.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)...)
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("the server does not accept the credentials of %s: they are unknown or revoked, or no review-service is running: %w", credentials.Name, err)
	case err != nil:
		return nil, fmt.Errorf("cannot reach the server; is `countersign serve` running? %w", err)
	}
	return &Client{conn: conn, caller: credentials.Caller}, nil
}

// Close ends the connection.
func (c *Client) Close() { c.conn.Close() }

// Caller is the principal that the client speaks as.
func (c *Client) Caller() api.Caller { return c.caller }

// Conn is the NATS connection, for subscribing to notices.
func (c *Client) Conn() *nats.Conn { return c.conn }

// Call sends any verb: client.Call(ctx, c, api.Claim, api.ActRequest{...}).
func Call[Request, Reply any](ctx context.Context, c *Client, verb api.Verb[Request, Reply], request Request) (Reply, error) {
	var reply Reply
	body, err := json.Marshal(&request, events.Verbatim)
	if err != nil {
		return reply, &api.Error{Code: api.CodeInvalid, Message: err.Error()}
	}
	if limit := api.RequestLimit(verb.Name); len(body) > limit {
		return reply, &api.Error{Code: api.CodeTooLarge, Message: fmt.Sprintf("the request is over the limit of %d bytes", limit)}
	}
	data, err := c.send(ctx, verb.Name, body)
	if err != nil {
		return reply, err
	}
	// The service refused duplicate names when it stored the action, so they are not looked for again.
	return reply, json.Unmarshal(data, &reply, jsontext.AllowDuplicateNames(true))
}

func (c *Client) send(ctx context.Context, verb string, body []byte) ([]byte, error) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(callTimeout)
	}
	for {
		data, err := c.try(ctx, verb, body, min(replyTimeout, time.Until(deadline)))
		code := api.CodeOf(err)
		if err == nil || (code != "" && code != api.CodeUnavailable) || errors.Is(err, nats.ErrConnectionClosed) {
			return data, err
		}
		if !pause(ctx, retryPause) || (!bounded && time.Now().After(deadline)) {
			return nil, fmt.Errorf("%w: %w", ErrNoAnswer, err)
		}
	}
}

func (c *Client) try(ctx context.Context, verb string, body []byte, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	msg, err := c.conn.RequestWithContext(ctx, c.caller.Subject(verb), body)
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return nil, errors.New("the connection to the server is down")
	}
	if err != nil {
		return nil, err
	}
	var failure api.Failure
	if bytes.HasPrefix(msg.Data, []byte(`{"error":`)) && json.Unmarshal(msg.Data, &failure) == nil && failure.Error != nil {
		return nil, failure.Error
	}
	return msg.Data, nil
}

// pause waits, and reports whether the context is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Propose asks for an action.
func (c *Client) Propose(ctx context.Context, request api.ProposeRequest) (api.Operation, error) {
	return Call(ctx, c, api.Propose, request)
}

// Approve votes for the version that the voter saw.
func (c *Client) Approve(ctx context.Context, id string, version int, reason string) (api.Operation, error) {
	return Call(ctx, c, api.Approve, api.ActRequest{Ref: api.Ref{ID: id}, Version: version, Reason: reason})
}

// Reject votes against the version that the voter saw.
func (c *Client) Reject(ctx context.Context, id string, version int, reason string) (api.Operation, error) {
	return Call(ctx, c, api.Reject, api.ActRequest{Ref: api.Ref{ID: id}, Version: version, Reason: reason})
}

// Get reads an operation.
func (c *Client) Get(ctx context.Context, id string) (api.Operation, error) {
	return Call(ctx, c, api.Get, api.Ref{ID: id})
}

// Await waits, across server restarts, until the operation is settled. If ctx
// ends first, it returns the last state that it saw along with the error.
func (c *Client) Await(ctx context.Context, id string) (api.Operation, error) {
	return c.AwaitRef(ctx, api.Ref{ID: id})
}

// AwaitRef is Await by id or handle.
func (c *Client) AwaitRef(ctx context.Context, ref api.Ref) (api.Operation, error) {
	var last api.Operation
	for {
		wait := awaitSlice
		if deadline, ok := ctx.Deadline(); ok {
			// Leave time for the last reply, so that a timeout still shows how things stand.
			wait = max(min(wait, time.Until(deadline)*9/10), retryPause/10)
		}
		op, err := Call(ctx, c, api.Await, api.AwaitRequest{Ref: ref, Timeout: events.Duration(wait)})
		switch {
		case err == nil && op.Settled:
			return op, nil
		case err == nil:
			last = op
		case ctx.Err() != nil && last.Status != "":
			return last, ctx.Err()
		case ctx.Err() != nil || !errors.Is(err, ErrNoAnswer):
			return last, err
		}
	}
}
