package index

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
)

// BucketPrefix and a tenant's name make the name of its KV bucket.
const BucketPrefix = "COUNTERSIGN_INDEX_"

const (
	headerOperation = "KV-Operation"
	// markerTTL lets a delete marker expire, so that a finished operation leaves no open key behind.
	markerTTL = "1s"
)

// Bucket is a tenant's rows in KV. It is read and written as the stream that it
// is, because the KV API has no batches, no order and no leader reads.
type Bucket struct {
	tenant, prefix string
	stream         stream.Stream
}

// NewBucket names a tenant's bucket, which need not exist.
func NewBucket(conn *nats.Conn, tenant string) Bucket {
	name := BucketPrefix + tenant
	return Bucket{tenant: tenant, prefix: "$KV." + name + ".", stream: stream.Stream{Conn: conn, Name: "KV_" + name}}
}

// Ensure creates the bucket unless it exists.
func (b Bucket) Ensure(ctx context.Context, replicas int) error {
	return b.stream.Ensure(ctx, jetstream.StreamConfig{
		Subjects: []string{b.prefix + ">"}, Replicas: replicas, Storage: jetstream.FileStorage,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DenyDelete: true,
		AllowRollup: true, AllowDirect: true, AllowMsgTTL: true, AllowAtomicPublish: true,
	})
}

// Clear removes every key if the checkpoint is still at from. Unlike deleting
// the bucket, it needs no right that could also delete a log.
func (b Bucket) Clear(ctx context.Context, from Checkpoint) error {
	m := b.checkpointMessage(from, 0)
	m.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupAll)
	_, err := b.stream.Publish(ctx, m)
	return err
}

func (b Bucket) checkpointMessage(from Checkpoint, seq uint64) *nats.Msg {
	return &nats.Msg{
		Subject: b.prefix + projections.CheckpointKey, Data: strconv.AppendUint(nil, seq, 10),
		Header: nats.Header{stream.HeaderAfter: {strconv.FormatUint(from.revision, 10)}},
	}
}

// Checkpoint says how much of the log the bucket reflects.
type Checkpoint struct {
	Seq      uint64
	revision uint64
}

// Checkpoint reads the checkpoint. It is zero for an empty bucket, and stream.ErrNoStream for none.
func (b Bucket) Checkpoint(ctx context.Context) (Checkpoint, error) {
	m, err := b.stream.Last(ctx, b.prefix+projections.CheckpointKey)
	if err != nil && !errors.Is(err, stream.ErrNoMessage) {
		return Checkpoint{}, err
	}
	// A deleted or mangled checkpoint reads as zero, and the log is folded again.
	seq, _ := strconv.ParseUint(string(m.Data), 10, 64)
	return Checkpoint{Seq: seq, revision: m.Seq}, nil
}

// Commit stores the writes and moves the checkpoint to seq, all or nothing, if it is still at from.
func (b Bucket) Commit(ctx context.Context, from Checkpoint, seq uint64, writes []projections.Write) (Checkpoint, error) {
	batch := make([]*nats.Msg, 0, len(writes)+1)
	for _, w := range writes {
		m := &nats.Msg{Subject: b.prefix + w.Key, Data: w.Value}
		if w.Value == nil {
			m.Header = nats.Header{headerOperation: {"DEL"}, jetstream.MsgTTLHeader: {markerTTL}}
		}
		batch = append(batch, m)
	}
	first, err := b.stream.PublishBatch(ctx, append(batch, b.checkpointMessage(from, seq)))
	if err != nil {
		return Checkpoint{}, fmt.Errorf("write to %s: %w", b.stream.Name, err)
	}
	return Checkpoint{Seq: seq, revision: first + uint64(len(writes))}, nil
}

// Snapshot visits the open rows and returns the log sequence from which to
// follow. Rows may be newer than that sequence; none is older than it should be.
func (b Bucket) Snapshot(ctx context.Context, visit func(projections.Row)) (uint64, error) {
	created, err := b.created(ctx)
	if err != nil {
		return 0, err
	}
	checkpoint, err := b.Checkpoint(ctx)
	if err != nil || checkpoint.Seq == 0 {
		return 0, err
	}
	open := stream.Range{Filter: b.prefix + projections.OpenKeys, Finite: true}
	err = b.stream.Follow(ctx, open, func(chunk []stream.Message) error {
		for _, m := range chunk {
			if row, live, err := b.row(m); err != nil {
				return err
			} else if live {
				visit(row)
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	if now, err := b.created(ctx); err != nil || !now.Equal(created) {
		return 0, errors.Join(err, fmt.Errorf("%s was replaced while it was read", b.stream.Name))
	}
	return checkpoint.Seq, nil
}

func (b Bucket) created(ctx context.Context) (time.Time, error) {
	info, err := b.stream.Info(ctx)
	return info.Created, err
}

func (b Bucket) row(m stream.Message) (row projections.Row, live bool, err error) {
	if m.Header.Get(headerOperation) != "" {
		return row, false, nil
	}
	row, err = projections.DecodeRow(b.tenant, strings.TrimPrefix(m.Subject, b.prefix), m.Data)
	return row, err == nil, err
}

// Done is a finished row and its place in the bucket. Revision is zero at the
// end of the shelf, and Live is false for a row that has left it.
type Done struct {
	projections.Row
	Revision uint64
	Live     bool
}

// NextDone reads the finished row that was written first after a revision.
func (b Bucket) NextDone(ctx context.Context, project string, status events.Status, after uint64) (Done, error) {
	m, err := b.stream.Next(ctx, b.prefix+projections.DoneKeys(project, status), after)
	if errors.Is(err, stream.ErrNoMessage) {
		return Done{}, nil
	}
	if err != nil {
		return Done{}, err
	}
	row, live, err := b.row(m)
	return Done{Row: row, Revision: m.Seq, Live: live}, err
}

// Find lists the operations that are filed under a reference.
func (b Bucket) Find(ctx context.Context, project, ref string) ([]events.Address, error) {
	subjects, err := b.stream.Subjects(ctx, b.prefix+projections.RefKeys(project, ref))
	if err != nil {
		return nil, err
	}
	found := make([]events.Address, len(subjects))
	for i, subject := range subjects {
		if found[i], err = projections.AddressOf(b.tenant, strings.TrimPrefix(subject, b.prefix)); err != nil {
			return nil, err
		}
	}
	return found, nil
}
