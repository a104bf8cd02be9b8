// Package store is the only way in which roles read and write history.
//
// Nothing leaves it unverified, and a process verifies an event once while its
// caches hold it. A cached state may be used to try an append, because the
// compare-and-swap checks it; a read, a refusal and a no-op rest on the leader's
// head. History that does not replay quarantines its own operation and no other.
//
// Run keeps the index of open operations current. Loads and appends do not need
// it, so a role can still record outcomes while its process shuts down.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// Failures that callers tell apart.
var (
	ErrNoTenant    = errors.New("no such tenant")
	ErrUncertain   = eventlog.ErrUncertain
	ErrBusy        = eventlog.ErrBusy
	ErrTooLarge    = eventlog.ErrTooLarge
	ErrUnreachable = stream.ErrUnreachable
	ErrStorageLow  = errors.New("storage is low, so no new work is taken; an operator can add room or purge")
	ErrBadCursor   = errors.New("the cursor is not from an earlier page; start the list again")
	ErrLagging     = errors.New("the index is behind the log; check that review-projector runs, and try again")
)

const (
	operationCacheBytes = 48 << 20
	recordCacheBytes    = 16 << 20
	// coldLoads is how many old histories are read at once: each stalls the stream's writers.
	coldLoads      = 2
	discoverPeriod = time.Second
)

// Options configure a Store. Conn and Keys are required.
type Options struct {
	Conn *nats.Conn
	Keys *keys.Set
	// Replicas is for streams and buckets that this process creates.
	Replicas int
	// Admit, if set, may refuse an event of this many bytes before it is signed. It must not block.
	// The function that it returns is called when the append is over.
	Admit func(event events.Event, size int) (ended func(), err error)
	// BeforeIntent, if set, must succeed before an intent is stored.
	BeforeIntent func(context.Context, *Tenant, review.Operation) error
	Registry     prometheus.Registerer
	Log          *slog.Logger
	Now          func() time.Time
}

// Store holds the tenants of one process. All of its roles share it.
type Store struct {
	options Options
	metrics *metrics

	// operations are keyed by their handle.
	operations *cache[review.Operation]
	// records are verified or our own, and are keyed by their signature.
	records *cache[opened]
	locks   locks
	cold    chan struct{}
	// appending is held for reading from the choice of a key to the acknowledgement.
	appending sync.RWMutex

	mu         sync.RWMutex
	tenants    map[string]*Tenant
	listeners  []*Listener
	opened     chan struct{}
	discovered atomic.Bool
}

// New returns a store. It does no I/O.
func New(o Options) (*Store, error) {
	if o.Conn == nil || o.Keys == nil {
		return nil, errors.New("a store needs a NATS connection and keys")
	}
	o.Replicas, o.Log = max(o.Replicas, 1), cmp.Or(o.Log, slog.Default())
	if o.Now == nil {
		o.Now = time.Now
	}
	s := &Store{
		options:    o,
		operations: newCache[review.Operation](operationCacheBytes),
		records:    newCache[opened](recordCacheBytes),
		cold:       make(chan struct{}, coldLoads),
		tenants:    map[string]*Tenant{},
		opened:     make(chan struct{}, 1),
	}
	s.metrics = newMetrics(s)
	return s, nil
}

// Options returns what the store was made with, defaults filled in, for the roles that share it.
func (s *Store) Options() Options { return s.options }

// Now is the store's time, as an event would keep it.
func (s *Store) Now() time.Time { return s.options.Now().UTC().Round(0) }

// Run finds tenants and follows their logs until ctx ends. It fails at the
// start if a log is on a stream that can lose history.
func (s *Store) Run(ctx context.Context) error {
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following := map[*Tenant]bool{}
	var last string
	for ctx.Err() == nil {
		err := s.discover(ctx)
		if errors.Is(err, eventlog.ErrUnsafe) && !s.discovered.Load() {
			return err
		}
		if err == nil {
			s.discovered.Store(true)
		} else if ctx.Err() == nil && err.Error() != last {
			s.options.Log.Warn("cannot open every tenant's log", "error", err)
		}
		last = fmt.Sprint(err)
		for _, t := range s.Tenants() {
			if !following[t] {
				following[t] = true
				followers.Go(func() { t.follow(ctx) })
			}
		}
		select {
		case <-s.opened:
		case <-time.After(discoverPeriod):
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *Store) discover(ctx context.Context) error {
	names, err := eventlog.Tenants(ctx, s.options.Conn)
	for _, name := range names {
		_, openErr := s.Tenant(ctx, name)
		err = errors.Join(err, openErr)
	}
	return err
}

// Ready reports whether the server is connected and every tenant's index has
// caught up once. A tenant whose control chain is corrupt does not hold back the rest.
func (s *Store) Ready() bool {
	starting := func(t *Tenant) bool { return !t.Live() && !t.control.broken.Load() }
	return s.discovered.Load() && s.options.Conn.IsConnected() && !slices.ContainsFunc(s.Tenants(), starting)
}

// Tenant returns a tenant that has a log, or ErrNoTenant.
func (s *Store) Tenant(ctx context.Context, name string) (*Tenant, error) {
	s.mu.RLock()
	t := s.tenants[name]
	s.mu.RUnlock()
	if t != nil {
		return t, nil
	}
	if events.CheckName(name) != nil {
		return nil, ErrNoTenant
	}
	log, err := eventlog.Open(ctx, s.options.Conn, name)
	if errors.Is(err, stream.ErrNoStream) {
		return nil, ErrNoTenant
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants[name] == nil {
		s.tenants[name] = newTenant(s, name, log)
		signal(s.opened)
	}
	return s.tenants[name], nil
}

// CreateTenant makes whatever a tenant still lacks of its stream, its bucket and its first keys.
func (s *Store) CreateTenant(ctx context.Context, name string) (*Tenant, error) {
	if err := events.CheckName(name); err != nil {
		return nil, fmt.Errorf("tenant: %w", err)
	}
	if err := eventlog.Create(ctx, s.options.Conn, name, s.options.Replicas); err != nil {
		return nil, err
	}
	if err := index.NewBucket(s.options.Conn, name).Ensure(ctx, s.options.Replicas); err != nil {
		return nil, err
	}
	t, err := s.Tenant(ctx, name)
	if err != nil {
		return nil, err
	}
	return t, t.addFirstKeys(ctx)
}

// Tenants lists the tenants found so far, by name.
func (s *Store) Tenants() []*Tenant {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.tenants), func(a, b *Tenant) int { return cmp.Compare(a.name, b.name) })
}

// Listener is told of changes in live tenants. Its functions must not block,
// and may be called at the same time and out of order.
type Listener struct {
	// Row gets an operation's new row, open or not.
	Row func(*Tenant, projections.Row)
	// Reset says that the tenant has become live or its control state has changed.
	Reset func(*Tenant)
	// Message gets every message that the store follows, unverified and in order, with its hash.
	Message func(*Tenant, events.Stored, events.Digest)
}

// Listen adds a listener until stop is called.
func (s *Store) Listen(l Listener) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(slices.Clip(s.listeners), &l)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listeners = slices.DeleteFunc(slices.Clone(s.listeners), func(other *Listener) bool { return other == &l })
	}
}

func (s *Store) listening() []*Listener {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.listeners
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
