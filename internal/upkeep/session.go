// Package upkeep is the work of whoever holds a deployment's key folder: backup,
// restore, key rotation and diagnosis. It acts on whole tenants, below the verbs.
//
// It uses the running server. If the deployment embeds one and is stopped, it
// starts that server alone for the while, so nothing is dispatched.
package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/audit"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
)

// Options name a deployment. Config, Dir, Log and Progress are required.
type Options struct {
	Config *config.Config
	Dir    string
	// URL and CA replace the config's nats.url and nats.ca.
	URL, CA string
	Log     *slog.Logger
	// Progress is told how far a long step has come. The total is zero if it is not known.
	Progress func(step string, done, total uint64)
}

// Session is a connection to a deployment with its admin and review keys.
type Session struct {
	Options
	Store *store.Store
	keys  *keys.Set
	conn  *nats.Conn
	// stopped says that the server is this session's own.
	stopped bool
	dialer  broker.Dialer
	closers []func()
}

// Open connects.
func Open(o Options) (*Session, error) {
	set, err := keys.Load(keys.Folder(o.Dir), keys.Admin, keys.Review)
	if err != nil {
		return nil, err
	}
	s := &Session{Options: o, keys: set}
	s.dialer = broker.Dialer{CAFile: cmp.Or(o.CA, o.Config.Resolve(o.Config.NATS.CA)), Keys: set, Log: o.Log}
	if err = s.connect(); err == nil {
		s.Store, err = s.storeWith(set)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Session) storeWith(set *keys.Set) (*store.Store, error) {
	return store.New(store.Options{Conn: s.conn, Keys: set, Replicas: s.Config.NATS.Replicas, Log: s.Log})
}

func (s *Session) dial(url string) (err error) {
	s.dialer.URL = url
	if s.conn, err = s.dialer.Connect(keys.Admin); err == nil {
		s.closers = append(s.closers, s.conn.Close)
	}
	return err
}

func (s *Session) connect() error {
	if url := cmp.Or(s.URL, s.Config.NATS.URL); url != "" {
		return s.dial(url)
	}
	address, neverServed := datadir.ReadAddress(s.Dir)
	_, noStore := os.Stat(broker.StoreFolder(s.Dir))
	embeds := datadir.EverLocked(s.Dir)
	if !embeds && (neverServed == nil || noStore == nil) {
		// The pools' own server may be using the store, and it takes no lock.
		return s.dial(cmp.Or(address.NATS, "nats://"+broker.Reachable(s.Config.Listen.NATS)))
	}
	unlock, err := datadir.Lock(s.Dir)
	if errors.Is(err, datadir.ErrLocked) && neverServed == nil {
		return s.dial(address.NATS)
	}
	if err != nil {
		return err
	}
	s.closers = append(s.closers, unlock)
	server, err := broker.Start(s.Dir, "127.0.0.1:0", s.keys, s.Log)
	if err != nil {
		return err
	}
	s.closers, s.stopped = append(s.closers, server.Stop), true
	return s.dial(server.URL())
}

// Close ends the session, and any server that it started.
func (s *Session) Close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

// Checkpoints is the deployment's checkpoint folder.
func (s *Session) Checkpoints() checkpoint.Folder {
	return checkpoint.Folder(s.Config.Folders(s.Dir).Checkpoints)
}

func (s *Session) tenantNames(ctx context.Context) ([]string, error) {
	// Every command starts here, often just after the servers have.
	names, err := eventlog.Tenants(ctx, s.conn)
	for retry := (stream.Retry{Patience: electionPatience}); stream.Passing(err); {
		if !retry.Wait(ctx) {
			return nil, fmt.Errorf("%w (%w)", stream.ErrUnreachable, err)
		}
		names, err = eventlog.Tenants(ctx, s.conn)
	}
	slices.Sort(names)
	return names, err
}

// Tenant opens the named tenant, or the only one, and reads its control chain.
func (s *Session) Tenant(ctx context.Context, name string) (*store.Tenant, error) {
	names, err := s.tenantNames(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, errors.New("the server holds no tenant's log; start the deployment once, or restore it")
	case name == "" && len(names) == 1:
		name = names[0]
	case !slices.Contains(names, name):
		return nil, fmt.Errorf("choose a tenant with --tenant; the tenants are: %s", strings.Join(names, ", "))
	}
	t, err := s.Store.Tenant(ctx, name)
	if err == nil {
		_, err = t.Control(ctx)
	}
	return t, err
}

// Audit opens a tenant, named as for Tenant, for export.
func (s *Session) Audit(ctx context.Context, name string) (audit.Source, error) {
	t, err := s.Tenant(ctx, name)
	return audit.Source{
		Tenant: t, Signer: s.keys.Signer(events.ReviewKey), Checkpoints: s.Checkpoints(), Now: s.Store.Now(), Progress: s.Progress,
	}, err
}
