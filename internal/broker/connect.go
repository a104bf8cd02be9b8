package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/internal/keys"
)

// Dialer connects roles to one server or cluster.
type Dialer struct {
	// URL may list several servers, with commas between them.
	URL string
	// CAFile, if set, holds the authorities that the server's certificate must come from.
	CAFile string
	// Embedded, if set, is reached within the process and not through URL.
	Embedded *Server
	Keys     *keys.Set
	Log      *slog.Logger
}

// Connect connects with the named key, and reconnects for as long as it takes.
func (d Dialer) Connect(name keys.Name) (*nats.Conn, error) {
	pair, err := d.Keys.Pair(name)
	if err != nil {
		return nil, err
	}
	log := d.Log.With("connection", name)
	conn, err := d.dial(
		nats.Name(string(name)), nats.Nkey(d.Keys.ID(name), pair.Sign), nats.CustomInboxPrefix("_INBOX."+string(name)),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(10*time.Second), nats.Timeout(10*time.Second),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("disconnected from NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("reconnected to NATS") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Error("NATS error", "error", err) }),
	)
	switch {
	case errors.Is(err, nats.ErrNkeysNotSupported):
		return nil, fmt.Errorf("the NATS server at %s does not ask for keys; %s", d.shown(), useShippedConfig)
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("the NATS server at %s refuses the %s key; %s", d.shown(), name, useShippedConfig)
	case err != nil:
		return nil, fmt.Errorf("cannot reach the NATS server at %s: %w; start it, or correct the address", d.shown(), err)
	}
	return conn, nil
}

func (d Dialer) dial(options ...nats.Option) (*nats.Conn, error) {
	if d.Embedded != nil {
		options = append(options, nats.InProcessServer(d.Embedded))
	}
	if d.CAFile != "" {
		options = append(options, nats.RootCAs(d.CAFile))
	}
	return nats.Connect(d.URL, options...)
}

// shown is the URL without any password.
func (d Dialer) shown() string {
	servers := strings.Split(d.URL, ",")
	for i, server := range servers {
		if u, err := url.Parse(strings.TrimSpace(server)); err == nil && u.User != nil {
			servers[i] = u.Host
		}
	}
	return strings.Join(servers, ",")
}
