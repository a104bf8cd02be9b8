// Package capacity stops the log from growing before its store is full, so that
// the outcome of every open attempt can still be stored.
//
// New work stops first, then votes and timers. Outcomes, control events and the
// steps of a purge are never refused here. An append consults a figure in
// memory; the servers and the disk are asked in the background.
package capacity

import (
	"context"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/internal/store"
)

const (
	// outcomeRoom holds the largest outcome and the largest verdict of one attempt.
	outcomeRoom = 3 * screen.MaxResultFields
	// The margin is for the index, for other processes' appends since the last reading, and for purges.
	marginShare = 8
	maxMargin   = 256 << 20
	// overhead is what the server stores with an event's bytes.
	overhead = 384

	// A store that nears its margin is read more often.
	slowPeriod = 2 * time.Second
	fastPeriod = 100 * time.Millisecond
)

// Limits are the bounds that a server cannot know of.
type Limits struct {
	// Bytes bounds what one server stores. Zero leaves that to the server's max_file_store.
	Bytes int64
	// Folder is on the store's disk. If it does not exist, the disk is not watched.
	Folder string
}

// Reading is the state of the fullest server.
type Reading struct{ Used, Free int64 }

// Margin is the free room at which new work stops, apart from what open attempts hold.
func (r Reading) Margin() int64 { return min((r.Used+r.Free)/marginShare, maxMargin) }

// Held is the room that open attempts keep for their outcomes.
func Held(attempts int) int64 { return int64(attempts) * outcomeRoom }

// Low reports whether one more attempt would eat into the margin, with this much room already spoken for.
func (r Reading) Low(held int64) bool { return r.Free-held-outcomeRoom < r.Margin() }

// Read asks the servers and the disk.
func Read(ctx context.Context, conn *nats.Conn, limits Limits) (Reading, error) {
	servers, err := broker.Usage(ctx, conn)
	fullest, disk := Reading{Free: math.MaxInt64}, freeDisk(limits.Folder)
	for _, s := range servers {
		if limits.Bytes != 0 {
			s.Limit = min(s.Limit, limits.Bytes)
		}
		if free := min(s.Limit-s.Used, disk); free < fullest.Free {
			fullest = Reading{Used: s.Used, Free: free}
		}
	}
	return fullest, err
}

// Options configure a Gauge. All are required.
type Options struct {
	Conn   *nats.Conn
	Limits func() Limits
	// OpenAttempts counts the attempts that may yet have an outcome to store.
	OpenAttempts func() int
	Registry     prometheus.Registerer
	Log          *slog.Logger
}

// Gauge admits appends by the room that is left. Until its first reading it admits no new work.
type Gauge struct {
	options Options
	// admitted and ended total the room that appends have taken, and that of those which are over.
	admitted, ended atomic.Int64
	// ceiling is the total at which no room would be left beside what open attempts hold.
	ceiling, margin     atomic.Int64
	low                 bool
	lowGauge, freeGauge prometheus.Gauge
}

// New returns a gauge. It does no I/O.
func New(o Options) *Gauge {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(o.Registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &Gauge{
		options:   o,
		lowGauge:  gauge("countersign_storage_low", "1 while new proposals and intents are refused for lack of room."),
		freeGauge: gauge("countersign_storage_free_bytes", "Room left on the fullest server."),
	}
}

// Admit takes room for an event of this many bytes, or refuses it with store.ErrStorageLow.
// Until ended is called, no reading is taken to include the event.
func (g *Gauge) Admit(event events.Event, size int) (ended func(), err error) {
	cost, floor := int64(size)+overhead, g.margin.Load()
	switch event.(type) {
	case events.Outcome, events.Reconciled:
		return func() {}, nil // The intent took their room.
	case events.Intent:
		cost += outcomeRoom
	case events.Proposed, events.Edited, events.Reopened, events.Imported, events.BudgetSpent:
	case events.Claimed, events.Approved, events.Rejected, events.Canceled, events.Viewed, events.Escalated,
		events.Expired, events.Denied, events.Prechecked, events.CheckAsked, events.Checked:
		floor /= 2
	default:
		floor = math.MinInt64
	}
	for {
		admitted := g.admitted.Load()
		if g.ceiling.Load()-admitted-cost < floor {
			return nil, store.ErrStorageLow
		}
		if g.admitted.CompareAndSwap(admitted, admitted+cost) {
			return func() { g.ended.Add(cost) }, nil
		}
	}
}

// Refresh takes a new reading. It must not run beside Run.
func (g *Gauge) Refresh(ctx context.Context) error {
	before := g.ended.Load()
	// Counted first: an attempt that ends meanwhile is then counted twice, and never missed.
	held := Held(g.options.OpenAttempts())
	r, err := Read(ctx, g.options.Conn, g.options.Limits())
	if err != nil {
		return err
	}
	g.margin.Store(r.Margin())
	g.ceiling.Store(before + r.Free - held)

	low := r.Low(held)
	g.freeGauge.Set(float64(max(r.Free, 0)))
	switch {
	case low && !g.low:
		g.lowGauge.Set(1)
		g.options.Log.Error("storage is low, so new proposals and intents are refused; add room or purge", "used", r.Used, "free", r.Free)
	case !low && g.low:
		g.lowGauge.Set(0)
		g.options.Log.Info("storage has room again", "free", r.Free)
	}
	g.low = low
	return nil
}

// Run keeps the figure current until ctx ends.
func (g *Gauge) Run(ctx context.Context) error {
	ticker := time.NewTicker(fastPeriod)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if g.ceiling.Load()-g.admitted.Load() < 4*maxMargin || time.Since(last) >= slowPeriod {
			_ = g.Refresh(ctx) // While no server answers, nothing is appended either.
			last = time.Now()
		}
	}
}
