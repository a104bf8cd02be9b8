package agenda

import (
	"context"
	"sync"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/projections"
)

// item is an operation on the agenda. It waits for its timer, and when it has none it is queued or running.
type item struct {
	tenant  *store.Tenant
	address events.Address
	seq     uint64
	timer   *time.Timer
	backoff time.Duration
	// offered says that the item was offered again since its job began.
	offered bool
}

func (it *item) disarm() {
	if it.timer != nil {
		it.timer.Stop()
		it.timer = nil
	}
}

type laneKey struct {
	events.Scope
	kind string
}

type lane struct {
	queue          []*item
	running, limit int
	warnedAt       time.Time
}

// warnPeriod keeps a lane whose every job fails from flooding the log.
const warnPeriod = 10 * time.Second

func (a *agenda) offer(t *store.Tenant, row projections.Row) { a.enter(t, row, a.due(t, row)) }

func (a *agenda) enter(t *store.Tenant, row projections.Row, due time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	it := a.items[row.Address]
	switch {
	case a.start == nil, it == nil && due.IsZero():
		return
	case it == nil:
		it = &item{tenant: t, address: row.Address}
		a.items[row.Address] = it
	case it.timer == nil:
		it.offered = true // Its job looks at the index again when it starts and when it ends.
		return
	case row.Seq < it.seq, row.Seq == it.seq && it.backoff != 0 && !due.IsZero():
		return
	}
	it.backoff = 0
	a.schedule(it, row, due)
}

// schedule needs a.mu.
func (a *agenda) schedule(it *item, row projections.Row, due time.Time) {
	it.disarm()
	it.seq = row.Seq
	if due.IsZero() || a.start == nil {
		delete(a.items, it.address)
		return
	}
	wait := due.Sub(a.store.Now())
	if wait <= 0 {
		a.enqueue(it, row)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if it.timer == timer {
			it.timer = nil
			a.enqueue(it, row)
		}
	})
	it.timer = timer
}

// enqueue needs a.mu.
func (a *agenda) enqueue(it *item, row projections.Row) {
	key := laneKey{row.Address.Scope, row.Standing.Kind}
	l := a.lanes[key]
	if l == nil {
		l = &lane{}
		a.lanes[key] = l
	}
	l.queue, l.limit = append(l.queue, it), max(a.Limit(row), 1)
	a.pump(l)
}

// pump needs a.mu.
func (a *agenda) pump(l *lane) {
	for a.start != nil && len(l.queue) > 0 && l.running < l.limit {
		it := l.queue[0]
		l.queue[0], l.queue, it.offered = nil, l.queue[1:], false
		l.running++
		a.start(it, l)
	}
}

// current reads the item's row again, since it may have changed or finished.
func (a *agenda) current(it *item) (projections.Row, time.Time) {
	row, open := it.tenant.Row(it.address)
	if !open {
		return row, time.Time{}
	}
	return row, a.due(it.tenant, row)
}

func (a *agenda) work(ctx context.Context, it *item, l *lane) {
	row, due := a.current(it)
	job := &Job{Tenant: it.tenant, Row: row, Release: sync.OnceFunc(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		l.running--
		a.pump(l)
	})}
	var err error
	ran := !due.IsZero() && !due.After(a.store.Now()) && ctx.Err() == nil
	if ran {
		err = a.Do(ctx, job)
	}
	job.Release()

	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil && ctx.Err() == nil && time.Since(l.warnedAt) > warnPeriod {
		l.warnedAt = time.Now()
		a.store.Options().Log.Warn("a job failed and will be tried again",
			"task", a.Name, "subject", it.address.Subject(), "kind", row.Standing.Kind, "error", err)
	}
	row, due = a.current(it)
	switch {
	case ctx.Err() != nil, ran && a.Once && err == nil && !it.offered:
		due = time.Time{}
	case ran && !due.IsZero():
		due = a.backOff(it, job, due)
	}
	a.schedule(it, row, due)
}

// backOff grows even when the job stored an event, so that a target whose
// answers keep changing cannot fill the log.
func (a *agenda) backOff(it *item, job *Job, due time.Time) time.Time {
	now := a.store.Now()
	it.backoff = min(max(2*it.backoff, a.MinBackoff), a.MaxBackoff)
	again := now.Add(it.backoff)
	if !job.AgainBy.IsZero() && job.AgainBy.Before(again) {
		again = job.AgainBy
	}
	if again.After(due) {
		return again
	}
	return due
}
