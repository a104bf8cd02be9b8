package projector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
)

// staleNews is the age from which an event is not announced again by a rebuild.
const staleNews = time.Minute

// fold is the projection of one tenant.
type fold struct {
	options store.Options
	tenant  *store.Tenant
	report  func()
	// maxBatch is the most messages that the server is thought to take in one batch.
	maxBatch int

	checkpoint index.Checkpoint
	batch      projections.Batch
	// folded is the sequence up to which the checkpoint and the batch together are complete.
	folded uint64
	// gathering says that the batch continues the checkpoint, as far as is known.
	gathering bool
	// oldNews is the time before which events were stored too long before a rebuild to be announced by it.
	oldNews time.Time
}

// step announces what this process has followed of the log and gathers its rows.
// With keep it also stores them, and first checks that the bucket is as it was left.
func (f *fold) step(ctx context.Context, keep bool) error {
	if keep || !f.gathering {
		if err := f.resume(ctx); err != nil {
			return err
		}
	}
	upTo, err := f.tenant.Changes(ctx, f.folded, func(c projections.Change) error { return f.add(ctx, c) })
	if err == nil {
		f.folded = upTo
	}
	if (keep && err == nil) || errors.Is(err, events.ErrNewerFormat) {
		err = errors.Join(err, f.commit(ctx))
	}
	f.gathering = err == nil
	if errors.Is(err, stream.ErrBatchTooLarge) && f.maxBatch > stream.DefaultMaxBatch {
		f.maxBatch = stream.DefaultMaxBatch
		return f.step(ctx, keep)
	}
	if errors.Is(err, stream.ErrWrongSequence) || errors.Is(err, stream.ErrInFlight) {
		return nil // Another copy did the same work.
	}
	return err
}

// resume starts from the stored checkpoint, which another copy may have moved or an operator deleted.
func (f *fold) resume(ctx context.Context) (err error) {
	bucket := f.tenant.Bucket()
	left := f.checkpoint
	if f.checkpoint, err = bucket.Checkpoint(ctx); err == nil && f.gathering && f.checkpoint == left {
		return nil
	}
	f.gathering = false
	if errors.Is(err, stream.ErrNoStream) {
		f.options.Log.Info("rebuilding the index from the log", "tenant", f.tenant.Name())
		err = bucket.Ensure(ctx, f.options.Replicas)
	}
	if err == nil && f.checkpoint.Seq > f.tenant.Position() {
		err = f.clearIfAhead(ctx)
	}
	if f.checkpoint.Seq == 0 {
		f.oldNews = f.options.Now().Add(-staleNews)
	}
	f.batch, f.folded = projections.Batch{}, f.checkpoint.Seq
	return err
}

// clearIfAhead empties a bucket that describes events which the log, since restored, does not hold.
func (f *fold) clearIfAhead(ctx context.Context) error {
	end, err := f.tenant.Log().LastSeq(ctx)
	if err != nil || f.checkpoint.Seq <= end {
		return err
	}
	f.options.Log.Error("the index is ahead of the log; rebuilding it", "tenant", f.tenant.Name(), "index", f.checkpoint.Seq, "log", end)
	if err := f.tenant.Bucket().Clear(ctx, f.checkpoint); err != nil {
		return err
	}
	f.checkpoint, err = f.tenant.Bucket().Checkpoint(ctx)
	return err
}

func (f *fold) add(ctx context.Context, c projections.Change) error {
	f.folded = c.Seq - 1
	if c.Unreadable {
		return fmt.Errorf("sequence %d: %w", c.Seq, events.ErrNewerFormat)
	}
	// The checkpoint takes the last place in the batch.
	for !f.batch.Add(c, f.maxBatch-1) {
		if err := f.commit(ctx); err != nil {
			return err
		}
	}
	subject := c.NoticeSubject()
	if c.Type == "" || c.Time.Before(f.oldNews) || stream.Unheard(f.options.Conn, subject) {
		return nil
	}
	body, err := c.Notice()
	if err != nil {
		return err
	}
	return f.options.Conn.Publish(subject, body)
}

func (f *fold) commit(ctx context.Context) error {
	if f.folded == f.checkpoint.Seq {
		return nil
	}
	writes, err := f.batch.Writes()
	if err != nil {
		return err
	}
	next, err := f.tenant.Bucket().Commit(ctx, f.checkpoint, f.folded, writes)
	if err != nil {
		return err
	}
	f.checkpoint, f.batch = next, projections.Batch{}
	f.report()
	return nil
}
