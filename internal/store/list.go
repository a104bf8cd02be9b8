package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
)

// FlushSubject asks the projectors to write the tenant named in the body now, because a reader waits.
const FlushSubject = "countersign.pool.flush"

// VerifySubject asks the reconcilers to put the operation whose subject is in the body to its verifier now.
const VerifySubject = "countersign.pool.verify"

const (
	defaultLimit = 50
	// scanBudget bounds the work of a page whose filter matches little. A finished row costs a request.
	scanBudget   = 100_000
	finishedCost = 50
	// indexPatience is how long a reader waits for an index to catch up.
	indexPatience = 2 * time.Second
)

// ListQuery selects operations of one project.
type ListQuery struct {
	Project string
	// Status is empty for every status.
	Status events.Status
	// Doubts keeps only the operations in doubt, longest first.
	Doubts bool
	// OpenOnly leaves out the operations that have ended.
	OpenOnly bool
	Cursor   string
	Limit    int
	// Match, if set, keeps only some rows.
	Match func(events.Standing) bool
}

// Page is part of a list. It may be short or empty although Next is set.
type Page struct {
	Rows []projections.Row
	Next string
	// Lagging says that rows may be missing or out of date.
	Lagging bool
}

// cursor is a place among the open rows and one among the finished. It is sealed,
// because it may name an operation that its holder cannot read.
type cursor struct {
	Open     index.Key `json:"o"`
	Finished uint64    `json:"f"`
}

func (t *Tenant) parseCursor(text string) (c cursor, err error) {
	if text == "" {
		return c, nil
	}
	raw, ok := t.store.options.Keys.Unseal(text)
	if !ok || json.Unmarshal(raw, &c, json.RejectUnknownMembers(true)) != nil {
		return c, ErrBadCursor
	}
	return c, nil
}

// List returns a page, oldest first, that reflects every write acknowledged
// before the call unless it is Lagging. Finished operations are paged in the
// order in which they finished, so one that finishes during the paging may show
// twice but is never missed.
func (t *Tenant) List(ctx context.Context, q ListQuery) (Page, error) {
	at, err := t.parseCursor(q.Cursor)
	if err != nil {
		return Page{}, err
	}
	if events.CheckName(q.Project) != nil {
		return Page{}, nil
	}
	withFinished := !q.Doubts && !q.OpenOnly && (q.Status == "" || slices.Contains(projections.FinalStatuses(), q.Status))
	_, err = t.catchUp(ctx, withFinished)
	page := Page{Lagging: errors.Is(err, ErrLagging)}
	if err != nil && !page.Lagging {
		return Page{}, err
	}
	selection := index.Selection{Project: q.Project, Status: q.Status}
	if q.Doubts {
		selection.InDoubtAt = t.store.Now().UnixMilli()
	}
	nextOpen, stop := iter.Pull2(t.open.Rows(selection, at.Open))
	defer stop()
	m := merge{tenant: t, query: q, at: at, nextOpen: nextOpen, withFinished: withFinished, budget: scanBudget}
	if err := m.fill(ctx, &page); err != nil {
		return Page{}, err
	}
	if !q.Doubts {
		slices.SortStableFunc(page.Rows, func(a, b projections.Row) int {
			return cmp.Compare(a.Standing.CreatedMicro, b.Standing.CreatedMicro)
		})
	}
	return page, nil
}

// merge interleaves the open rows in memory with the finished rows in the bucket.
type merge struct {
	tenant       *Tenant
	query        ListQuery
	at           cursor
	nextOpen     func() (index.Key, projections.Row, bool)
	withFinished bool
	budget       int
}

func (m *merge) fill(ctx context.Context, page *Page) error {
	limit := cmp.Or(max(m.query.Limit, 0), defaultLimit)
	key, open, moreOpen := m.nextOpen()
	finished, err := m.nextFinished(ctx)
	for ; err == nil && (moreOpen || finished.Revision != 0); m.budget-- {
		row, live := open, true
		takeFinished := finished.Revision != 0 && (!moreOpen || finished.Standing.CreatedMicro <= open.Standing.CreatedMicro)
		if takeFinished {
			_, reopened := m.tenant.Row(finished.Address)
			row, live = finished.Row, finished.Live && !reopened
		}
		wanted := live && (m.query.Match == nil || m.query.Match(row.Standing))
		if m.budget <= 0 || (wanted && len(page.Rows) == limit) {
			raw, err := json.Marshal(m.at)
			page.Next = m.tenant.store.options.Keys.Seal(raw)
			return err
		}
		if wanted {
			page.Rows = append(page.Rows, row)
		}
		if takeFinished {
			m.at.Finished = finished.Revision
			finished, err = m.nextFinished(ctx)
		} else {
			m.at.Open = key
			key, open, moreOpen = m.nextOpen()
		}
	}
	return err
}

func (m *merge) nextFinished(ctx context.Context) (index.Done, error) {
	if !m.withFinished {
		return index.Done{}, nil
	}
	m.budget -= finishedCost
	done, err := m.tenant.bucket.NextDone(ctx, m.query.Project, m.query.Status, m.at.Finished)
	if errors.Is(err, stream.ErrNoStream) {
		return index.Done{}, nil // catchUp has found the page lagging if the bucket should hold anything.
	}
	return done, err
}

// Find lists the operations that are filed under a reference, or fails with ErrLagging.
func (t *Tenant) Find(ctx context.Context, project, ref string) ([]events.Address, error) {
	if events.CheckName(project) != nil || events.CheckName(ref) != nil {
		return nil, nil
	}
	needed, err := t.catchUp(ctx, true)
	if err != nil || needed == 0 {
		return nil, err
	}
	found, err := t.bucket.Find(ctx, project, ref)
	// A bucket that was deleted meanwhile would have answered with too little.
	if after, checkErr := t.bucket.Checkpoint(ctx); err != nil || after.Seq < needed {
		return nil, errors.Join(ErrLagging, err, checkErr)
	}
	return found, nil
}

// CatchUp waits until EachOpen reflects all that was stored before the call, or fails with ErrLagging.
func (t *Tenant) CatchUp(ctx context.Context) error {
	_, err := t.catchUp(ctx, false)
	return err
}

// catchUp waits until the open rows, and if asked the bucket, reflect all that
// was stored before the call. It returns the checkpoint that the bucket needs for that.
func (t *Tenant) catchUp(ctx context.Context, withBucket bool) (needed uint64, err error) {
	end, err := t.end(ctx)
	if err != nil {
		return 0, err
	}
	retry := stream.Retry{Patience: indexPatience}
	for !t.Live() || t.Position() < end {
		if !retry.Wait(ctx) {
			return 0, cmp.Or(ctx.Err(), ErrLagging)
		}
	}
	for needed = t.filed.Load(); withBucket && needed != 0; {
		checkpoint, err := t.bucket.Checkpoint(ctx)
		if checkpoint.Seq >= needed || (err != nil && !errors.Is(err, stream.ErrNoStream)) {
			return needed, err
		}
		if err := t.store.options.Conn.Publish(FlushSubject, []byte(t.name)); err != nil {
			return 0, err
		}
		if !retry.Wait(ctx) {
			return 0, cmp.Or(ctx.Err(), ErrLagging)
		}
	}
	return needed, nil
}
