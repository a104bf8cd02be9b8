// Package host runs Countersign's roles from a config. Every command is built on
// it, and so is a Go program that plugs in its own connectors, verifiers,
// authority or sensitive source.
//
// A process holds only the keys of the roles that it runs. When its context
// ends it finishes the calls in flight and stores their outcomes before it returns.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/capacity"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/notify"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/sensitive"
	"countersign.example/countersign/verifiers"
)

// Role is one of the four jobs. Any number of processes can run each.
type Role string

// The roles, named as their commands and their NATS keys are.
const (
	Service    = Role(keys.Service)
	Projector  = Role(keys.Projector)
	Worker     = Role(keys.Worker)
	Reconciler = Role(keys.Reconciler)
)

// Target names the target of one action kind in one project.
type Target = targets.Key

// TargetOf names a target.
func TargetOf(tenant, project, kind string) Target {
	return Target{Scope: events.Scope{Tenant: tenant, Project: project}, Kind: kind}
}

// Address holds the URLs at which a host is reached.
type Address = datadir.Address

// Options say what to run. Config and Dir are required.
type Options struct {
	// Config is the config file's path. Dir is the data folder, which holds the keys.
	Config, Dir string
	// Roles are the roles to run; none means all four.
	Roles []Role
	// NATS replaces the config's nats.url. If neither is set, a host that runs
	// review-service among other roles embeds a server, and any other dials listen.nats.
	NATS string
	// HTTP replaces the config's listen.http. Without either, a host that does
	// not run review-service takes a free port on loopback.
	HTTP string

	// Connectors and Verifiers replace or add to those of the config, whose limits still apply.
	Connectors map[Target]connectors.Connector
	Verifiers  map[Target]verifiers.Verifier
	// Authority must be the same in every process but the projector.
	Authority policy.Authority
	// Source supplies sensitive views.
	Source sensitive.Source

	Log *slog.Logger
	// Ready is called once, when the roles are at work.
	Ready func(Address)
}

type host struct {
	Options
	// config is the file as it was at the start, and current as it was last reloaded.
	config   *config.Config
	current  atomic.Pointer[config.Config]
	keys     *keys.Set
	dialer   broker.Dialer
	conn     *nats.Conn
	store    *store.Store
	gauge    *capacity.Gauge
	gate     policy.Gate
	targets  targets.Set
	built    map[Target]targets.Config
	notifier *notify.Notifier
	registry *prometheus.Registry
	ready    atomic.Bool
	server   *http.Server
	httpURL  string
	// doors are the HTTP API and the inbox, once the service exists.
	doors atomic.Pointer[http.ServeMux]
}

// Run runs the roles until ctx ends or one of them fails.
func Run(ctx context.Context, o Options) error {
	h, err := newHost(o)
	if err != nil {
		return err
	}
	// Parts stop in the reverse of the order in which they start, so that the
	// store and the server outlast the calls in flight.
	parts := newStack(ctx)
	if err := h.start(parts); err != nil {
		parts.fail(err)
	}
	<-parts.ctx.Done()
	h.ready.Store(false)
	return parts.stop()
}

func newHost(o Options) (*host, error) {
	all := []Role{Service, Projector, Worker, Reconciler}
	for _, role := range o.Roles {
		if !slices.Contains(all, role) {
			return nil, fmt.Errorf("%q is not a role; the roles are %v", role, all)
		}
	}
	if o.Dir == "" {
		return nil, errors.New("a host needs a data folder")
	}
	if len(o.Roles) == 0 {
		o.Roles = all
	}
	o.Log = cmp.Or(o.Log, slog.Default())
	c, err := config.Load(o.Config)
	if err != nil {
		return nil, err
	}
	o.NATS = cmp.Or(o.NATS, c.NATS.URL)
	h := &host{Options: o, config: c, registry: newRegistry(o.Roles)}
	h.current.Store(c)
	return h, nil
}

func (h *host) runs(roles ...Role) bool {
	return slices.ContainsFunc(roles, func(role Role) bool { return slices.Contains(h.Roles, role) })
}

func (h *host) embeds() bool { return h.NATS == "" && h.runs(Service) && len(h.Roles) > 1 }

func (h *host) start(parts *stack) error {
	if h.embeds() {
		unlock, err := datadir.Lock(h.Dir)
		if err != nil {
			return err
		}
		parts.onStop(unlock)
	}
	if err := h.serveHTTP(parts); err != nil {
		return err
	}
	for _, step := range []func(*stack) error{h.loadKeys, h.connect, h.startTargets, h.startStore, h.followKeys, h.startOversight, h.startRoles} {
		if err := step(parts); err != nil {
			return err
		}
	}
	address := Address{NATS: h.dialer.URL, HTTP: h.httpURL}
	if h.runs(Service) {
		if err := datadir.WriteAddress(h.Dir, address); err != nil {
			return err
		}
	}
	parts.run("config reload", h.watchConfig)
	h.ready.Store(true)
	if h.Ready != nil {
		h.Ready(address)
	}
	return nil
}

// connectionKey is a pool's own least-privilege key, unless the process runs several.
func (h *host) connectionKey() keys.Name {
	if len(h.Roles) > 1 {
		return keys.Admin
	}
	return keys.Name(h.Roles[0])
}

func (h *host) loadKeys(*stack) error {
	names := []keys.Name{h.connectionKey()}
	for _, role := range h.Roles {
		names = append(names, keys.HeldBy(keys.Name(role))[1:]...)
	}
	var err error
	h.keys, err = keys.Load(keys.Folder(h.Dir), names...)
	if !errors.Is(err, keys.ErrNoKeys) || !h.embeds() {
		return err
	}
	if _, err := os.Stat(broker.StoreFolder(h.Dir)); err == nil {
		return fmt.Errorf("%s holds a log but not the keys that wrote it; restore %s from your backup", h.Dir, keys.Folder(h.Dir))
	}
	h.keys, err = keys.Init(keys.Folder(h.Dir))
	return err
}

func (h *host) connect(parts *stack) (err error) {
	h.dialer = broker.Dialer{URL: cmp.Or(h.NATS, "nats://"+broker.Reachable(h.config.Listen.NATS)), Keys: h.keys, Log: h.Log}
	if h.embeds() {
		server, err := broker.Start(h.Dir, h.config.Listen.NATS, h.keys, h.Log)
		if err != nil {
			return err
		}
		parts.onStop(server.Stop)
		h.dialer.URL, h.dialer.Embedded = server.URL(), server
	} else {
		h.dialer.CAFile = h.config.Resolve(h.config.NATS.CA)
	}
	if h.conn, err = h.dial(parts, h.connectionKey()); err != nil || h.embeds() {
		return err
	}
	return h.dialer.Check(parts.ctx, h.conn)
}

func (h *host) dial(parts *stack, key keys.Name) (*nats.Conn, error) {
	conn, err := h.dialer.Connect(key)
	if err == nil {
		parts.onStop(conn.Close)
	}
	return conn, err
}

func (h *host) startStore(parts *stack) (err error) {
	h.store, err = store.New(store.Options{
		Conn: h.conn, Keys: h.keys, Replicas: h.config.NATS.Replicas, Registry: h.registry, Log: h.Log, Now: now,
		Admit: h.admit, BeforeIntent: h.writeJournal,
	})
	if err != nil {
		return err
	}
	parts.run("store", h.store.Run)
	if err := h.insist(parts.ctx, func(ctx context.Context) error { return h.seed(ctx, h.config) }); err != nil {
		return err
	}
	return parts.await(h.store.Ready)
}
