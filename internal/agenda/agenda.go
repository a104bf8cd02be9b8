// Package agenda runs work when the index of open operations says that it is due.
//
// It keeps nothing that the index cannot rebuild, so a crash loses no work. Each
// action kind of each project has a lane with a limit of its own: a stalled
// target holds up nothing else. An operation has at most one job at a time in
// one agenda, and a job that leaves its operation due runs again with backoff.
package agenda

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/roomy"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/projections"
)

const (
	// Work beyond the horizon takes no memory here; a later rescan finds it.
	horizon      = time.Minute
	rescanPeriod = horizon / 2
)

// Task is one kind of work.
type Task struct {
	Name string
	// Due says when the row needs work, in Unix milliseconds; zero means never. It must not block.
	// Unless Once is set, that is no sooner than the row's first time to dispatch, verify or time out.
	Due func(*store.Tenant, projections.Row) int64
	// Limit is the number of jobs that may run at once in the row's lane.
	Limit func(projections.Row) int
	// Do does the work. Its context ends when the process begins to shut down.
	Do func(context.Context, *Job) error
	// MinBackoff and MaxBackoff bound the pause before an operation's next job.
	MinBackoff, MaxBackoff time.Duration
	// Once makes a job that succeeds the last until its row or the control state changes.
	Once bool
	// NudgeSubject, if set, is where a person's request to end a backoff arrives.
	NudgeSubject string
}

// Job is one run of a task on one operation.
type Job struct {
	Tenant *store.Tenant
	Row    projections.Row
	// Release gives up the place in the lane before the job ends.
	Release func()
	// AgainBy, if the job sets it, cuts the backoff short.
	AgainBy time.Time
}

// Run does the tasks, as one copy of the pool, until ctx ends and their jobs have returned.
func Run(ctx context.Context, pool *Pool, tasks ...Task) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range tasks {
		a := &agenda{
			Task: task, store: pool.store, pool: pool, wake: make(chan struct{}, 1),
			items: map[events.Address]*item{}, lanes: map[laneKey]*lane{}, stale: map[*store.Tenant]bool{},
		}
		group.Go(func() error {
			a.run(ctx)
			return nil
		})
	}
	group.Go(func() error { return pool.Run(ctx) })
	return group.Wait()
}

type agenda struct {
	Task
	store *store.Store
	pool  *Pool
	wake  chan struct{}
	jobs  sync.WaitGroup

	mu sync.Mutex
	// start runs a job. It is nil once the agenda has stopped.
	start func(*item, *lane)
	items map[events.Address]*item
	lanes map[laneKey]*lane
	stale map[*store.Tenant]bool
}

func (a *agenda) run(ctx context.Context) {
	a.start = func(it *item, l *lane) { roomy.GoIn(&a.jobs, func() { a.work(ctx, it, l) }) }
	defer a.stop()
	defer a.listenForNudges(ctx)()
	defer a.store.Listen(store.Listener{Row: a.offer, Reset: func(t *store.Tenant) { a.markStale(t) }})()
	markAll := func() { a.markStale(a.store.Tenants()...) }
	a.pool.notify(markAll)
	markAll()
	ticker := time.NewTicker(rescanPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-a.wake:
			a.rescan(ctx)
		case <-ticker.C:
			if !a.Once {
				markAll()
			}
		case <-ctx.Done():
			return
		}
	}
}

func (a *agenda) stop() {
	a.mu.Lock()
	a.start = nil
	for _, it := range a.items {
		it.disarm()
	}
	a.mu.Unlock()
	a.jobs.Wait()
}

func (a *agenda) markStale(tenants ...*store.Tenant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range tenants {
		a.stale[t] = true
	}
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *agenda) rescan(ctx context.Context) {
	a.mu.Lock()
	stale := a.stale
	a.stale = map[*store.Tenant]bool{}
	a.mu.Unlock()
	for t := range stale {
		if !t.Live() {
			continue
		}
		visit := func(row projections.Row) bool {
			if due := a.due(t, row); !due.IsZero() {
				a.enter(t, row, due)
			}
			return ctx.Err() == nil
		}
		if a.Once {
			t.EachOpen(visit)
		} else {
			t.EachDue(a.store.Now().Add(horizon), visit)
		}
	}
}

// due is when this copy should work on the row, or zero if not within the horizon.
func (a *agenda) due(t *store.Tenant, row projections.Row) time.Time {
	if !row.Open() {
		return time.Time{}
	}
	at := a.Due(t, row)
	if at == 0 || at > a.store.Now().Add(horizon).UnixMilli() || !a.pool.Owns(row.Address.Handle) {
		return time.Time{}
	}
	return time.UnixMilli(at)
}
