package natsauth

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
)

const (
	connzSubject = "countersign.server.connz"
	connzRequest = `{"acc":"` + callersAccount + `","auth":true,"limit":65536}`
	kickSubject  = "countersign.server.kick."

	changePoll = 250 * time.Millisecond
	// sweepEvery catches what no control event announces: an outside authority's changes, and a lost report.
	sweepEvery = time.Minute
)

// connections is one server's list of callers.
type connections struct {
	Server struct {
		ID string `json:"id"`
	} `json:"server"`
	Data struct {
		Connections []struct {
			CID   uint64 `json:"cid"`
			Label string `json:"authorized_user"`
		} `json:"connections"`
	} `json:"data"`
}

// sweep closes connections whose rights are out of date, because the server
// fixes permissions at connection time. A client that still has rights reconnects.
func (c *Callout) sweep(ctx context.Context) error {
	reports := make(chan *nats.Msg, 64)
	sub, err := c.Conn.ChanSubscribe(c.Conn.NewInbox(), reports)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	poll := time.NewTicker(changePoll)
	defer poll.Stop()
	var swept *directory
	var sweptAt time.Time
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case report := <-reports:
			err = c.evict(ctx, report.Data)
		case now := <-poll.C:
			if d := c.directory(c.Tenants()); d != swept || now.Sub(sweptAt) > sweepEvery {
				swept, sweptAt = d, now
				err = c.Conn.PublishRequest(connzSubject, sub.Subject, []byte(connzRequest))
			}
		}
		if err != nil && ctx.Err() == nil {
			c.Log.Warn("cannot check the rights of connected callers", "error", err)
		}
	}
}

func (c *Callout) evict(ctx context.Context, report []byte) error {
	var list connections
	// A client names itself in this report, and must not be able to make it unreadable.
	if err := json.Unmarshal(report, &list, jsontext.AllowInvalidUTF8(true)); err != nil {
		return err
	}
	d := c.directory(c.Tenants())
	var failed error
	for _, conn := range list.Data.Connections {
		key, _, admitted := strings.Cut(conn.Label, "/")
		if !admitted || conn.Label == label(key, c.permissions(ctx, d.controls, d.seats[key])) {
			continue
		}
		// Another copy may have admitted it under a state newer than our cache.
		rights, err := c.rights(ctx, key)
		if err == nil && conn.Label != label(key, rights) {
			_, err = c.Conn.Request(kickSubject+list.Server.ID, fmt.Appendf(nil, `{"cid":%d}`, conn.CID), answerTimeout)
		}
		if err != nil {
			failed = err
		}
	}
	return failed
}
