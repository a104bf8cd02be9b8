// Package projector folds each tenant's log into its KV bucket and announces every transition.
//
// Rows and their checkpoint are stored in one atomic batch under a
// compare-and-swap, so the bucket always equals the fold of some prefix of the
// log, whichever copies run or crash. A deleted bucket is rebuilt. A notice is
// sent before its checkpoint is stored, so it is sent at least once.
package projector

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
)

const (
	// period is how often transitions are announced.
	period = 100 * time.Millisecond
	// keepPeriod is how long rows are gathered unless a reader waits for them, and how often an
	// idle bucket is looked at. An operation that starts and ends within it is written once.
	keepPeriod = time.Second
	// batchesPerSecond is shared by all tenants: however small, a batch costs the server milliseconds.
	batchesPerSecond = 4
)

// Options configure a Projector. Store is required; the connection, log and metrics are the store's.
type Options struct {
	Store *store.Store
}

// Projector is one copy of the review-projector pool. The copies share the tenants.
type Projector struct {
	store *store.Store
	pool  *agenda.Pool
	lag   *prometheus.GaugeVec
	pace  *rate.Limiter

	mu      sync.Mutex
	flushes map[string]chan struct{}
}

// New returns a projector. It starts nothing.
func New(o Options) *Projector {
	return &Projector{
		store: o.Store, pool: agenda.NewPool(o.Store, "review-projector"), flushes: map[string]chan struct{}{},
		pace: rate.NewLimiter(batchesPerSecond, 1),
		lag: promauto.With(o.Store.Options().Registry).NewGaugeVec(prometheus.GaugeOpts{
			Name: "countersign_projector_lag_events", Help: "Events of the log that the KV index does not yet reflect.",
		}, []string{"tenant"}),
	}
}

// Run projects until ctx ends.
func (p *Projector) Run(ctx context.Context) error {
	sub, err := p.store.Options().Conn.Subscribe(store.FlushSubject, func(m *nats.Msg) { p.flush(string(m.Data)) })
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", store.FlushSubject, err)
	}
	defer func() { _ = sub.Unsubscribe() }()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.pool.Run(ctx) })
	ticker := time.NewTicker(period / 2)
	defer ticker.Stop()
	for {
		for _, t := range p.store.Tenants() {
			if flush, isNew := p.adopt(t.Name()); isNew {
				group.Go(func() error {
					p.project(ctx, t, flush)
					return nil
				})
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return group.Wait()
		}
	}
}

func (p *Projector) adopt(tenant string) (flush <-chan struct{}, isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isNew = p.flushes[tenant] == nil; isNew {
		p.flushes[tenant] = make(chan struct{}, 1)
	}
	return p.flushes[tenant], isNew
}

func (p *Projector) flush(tenant string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.flushes[tenant] <- struct{}{}:
	default:
	}
}

func (p *Projector) project(ctx context.Context, t *store.Tenant, flush <-chan struct{}) {
	f := fold{options: p.store.Options(), tenant: t, maxBatch: stream.MaxBatch}
	f.report = func() {
		p.lag.WithLabelValues(t.Name()).Set(float64(max(t.Position(), f.checkpoint.Seq) - f.checkpoint.Seq))
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	// turn is this tenant's place in the queue for a batch, and zero while it has none.
	var kept, turn time.Time
	var last string
	for {
		keep := true
		select {
		case now := <-ticker.C:
			idle := t.Position() == f.checkpoint.Seq
			if keep = now.Sub(kept) >= keepPeriod; keep && !idle && f.gathering {
				if turn.IsZero() {
					turn = now.Add(p.pace.Reserve().Delay())
				}
				keep = !now.Before(turn)
			}
			if !keep && t.Position() == f.folded {
				continue
			}
		case <-flush:
		case <-ctx.Done():
			return
		}
		if !t.Live() || !p.pool.Owns(t.Name()) {
			p.lag.DeleteLabelValues(t.Name())
			f.gathering = false
			continue
		}
		if keep {
			kept, turn = time.Now(), time.Time{}
		}
		err := f.step(ctx, keep)
		if err != nil && ctx.Err() == nil && err.Error() != last {
			f.options.Log.Warn("cannot update the index; trying again", "tenant", t.Name(), "error", err)
		}
		last = fmt.Sprint(err)
		f.report()
	}
}
