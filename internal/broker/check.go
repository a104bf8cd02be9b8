package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
)

const (
	jszSubject       = "countersign.server.jsz"
	useShippedConfig = "start it with the nats/server.conf that `countersign keys init` wrote beside these keys"

	reportTimeout = 3 * time.Second
	// A server with an auth callout and nobody to answer it keeps a stranger
	// waiting, while one that admits strangers does so within a few round trips.
	probeTimeout = 500 * time.Millisecond
)

// Check refuses a server that acknowledges before fsync or admits anonymous clients.
func (d Dialer) Check(ctx context.Context, conn *nats.Conn) error {
	if err := checkSync(ctx, conn); err != nil {
		return err
	}
	rtt, err := conn.RTT()
	if err != nil {
		return err
	}
	admitted := !conn.AuthRequired()
	if stranger, err := d.dial(nats.Name("anonymous-probe"), nats.NoReconnect(), nats.Timeout(probeTimeout+10*rtt)); err == nil {
		stranger.Close()
		admitted = true
	}
	if admitted {
		return fmt.Errorf("the NATS server at %s admits anonymous clients; remove no_auth_user, or %s", d.shown(), useShippedConfig)
	}
	return nil
}

// report is the part of a server's JetStream report that matters here.
type report struct {
	Server struct {
		Name string `json:"name"`
	} `json:"server"`
	Data struct {
		Disabled bool  `json:"disabled"`
		Storage  int64 `json:"storage"`
		Config   struct {
			SyncAlways bool  `json:"sync_always"`
			MaxStorage int64 `json:"max_storage"`
		} `json:"config"`
		Meta struct {
			Size int `json:"cluster_size"`
		} `json:"meta_cluster"`
	} `json:"data"`
}

// checkSync asks every server, since any of them may come to hold a replica. One that is down cannot be asked.
func checkSync(ctx context.Context, conn *nats.Conn) error {
	reports, err := askServers(ctx, conn, reportTimeout)
	if err != nil {
		return fmt.Errorf("no NATS server with JetStream says whether it fsyncs (%w); %s", err, useShippedConfig)
	}
	for _, r := range reports {
		if !r.Data.Config.SyncAlways {
			return fmt.Errorf("NATS server %q acknowledges writes before they are on disk; set `sync_interval: always` in its jetstream block", r.Server.Name)
		}
	}
	return nil
}

// askServers collects the report of each server with JetStream that answers in time.
func askServers(ctx context.Context, conn *nats.Conn, timeout time.Duration) (reports []report, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	replies, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if err := conn.PublishRequest(jszSubject, replies.Subject, nil); err != nil {
		return nil, err
	}
	for size := 1; len(reports) < size; {
		msg, err := replies.NextMsgWithContext(ctx)
		if len(reports) > 0 && errors.Is(err, context.DeadlineExceeded) {
			break
		}
		var r report
		if err == nil {
			err = json.Unmarshal(msg.Data, &r)
		}
		if err != nil {
			return nil, err
		}
		if !r.Data.Disabled {
			reports, size = append(reports, r), max(size, r.Data.Meta.Size)
		}
	}
	return reports, nil
}
