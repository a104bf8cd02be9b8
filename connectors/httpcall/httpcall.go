// Package httpcall is the connector for HTTP targets.
//
// One call is at most one request: nothing is resent and no redirect is
// followed. A call counts as not sent only if no byte of it was written.
// Values from the action cannot change the host or the structure of the path,
// and cannot add a header.
package httpcall

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bind"
)

// Connector calls one HTTP target.
type Connector struct {
	config   Config
	endpoint *Endpoint

	succeededIf, refusedIf                                  *bind.Expression
	externalID, requestID, url, resourceVersion, vendorCode *bind.Expression
	fields                                                  map[string]*bind.Expression
}

// New checks the config and reads its secrets. It makes no connection.
func New(config Config, secrets *secret.Reader) (*Connector, error) {
	c, err := config.compile()
	if err != nil {
		return nil, err
	}
	if err := c.endpoint.Open(secrets); err != nil {
		return nil, err
	}
	return c, nil
}

// Address says where effects go, and under which header the target deduplicates them.
func (c *Connector) Address() string {
	return c.config.Method + " " + c.config.URL + " " + c.config.IdempotencyHeader
}

// Close drops idle connections and lets calls in flight finish.
func (c *Connector) Close() { c.endpoint.Close() }

// Call implements connectors.Connector.
func (c *Connector) Call(ctx context.Context, effect connectors.Effect) events.Result {
	values := bind.Effect(effect)
	message, err := c.endpoint.Fill(values)
	if err != nil {
		return connectors.NotSent(connectors.ClassBadAction)
	}
	message.Header.Set(c.config.IdempotencyHeader, string(effect.EffectID))
	resp, err := c.endpoint.Send(ctx, message)
	switch {
	case errors.Is(err, ErrNotSent):
		return connectors.NotSent(connectors.ClassUnreachable)
	case err != nil:
		return connectors.Unanswered(ctx, err)
	}
	resp.Bind(values)
	return c.keep(c.judge(resp, values), resp, values)
}

func (c *Connector) judge(resp Response, v bind.Values) events.Result {
	notProcessed := slices.Contains(c.config.NotProcessed, resp.Status)
	refused, err := c.refusedIf.Bool(v)
	switch {
	case notProcessed || refused || slices.Contains(c.config.Refused, resp.Status):
		return events.Result{Outcome: events.FailedAfterSend, Class: events.ClassExecutorFailed, NotProcessed: notProcessed}
	case resp.OK() && c.succeededIf.Holds(v):
		return events.Result{Outcome: events.Succeeded}
	case resp.OK() && c.succeededIf == nil && err == nil:
		// The status alone is a yes only if no refusal can be hiding in a body that was unreadable.
		return events.Result{Outcome: events.Succeeded}
	}
	return events.Result{Outcome: events.UnknownOutcome, Class: connectors.ClassUnclearAnswer}
}

func (c *Connector) keep(r events.Result, resp Response, v bind.Values) events.Result {
	r.Status, r.Dropped = resp.Status, resp.CutOff
	r.RequestID = c.requestID.TextOr(v, cmp.Or(resp.Header.Get("Request-Id"), resp.Header.Get("X-Request-Id")))
	if r.Outcome != events.Succeeded {
		// The body of a failure is error text, of which only the vendor's code is kept.
		r.VendorCode = c.vendorCode.TextOr(v, bind.MemberText(resp.Body, "error", "code"))
		return r
	}
	r.ExternalID = c.externalID.TextOr(v, bind.MemberText(resp.Body, "id"))
	r.URL = c.url.TextOr(v, resp.Header.Get("Location"))
	r.ResourceVersion = c.resourceVersion.TextOr(v, resp.Header.Get("Etag"))
	r.Fields = bind.Fields(c.fields, v)
	r.Dropped = r.Dropped || len(c.fields) > 0 && len(resp.Body) > 0 && resp.JSON() == nil && r.Fields == nil
	return r
}
