// Package eventlog keeps each tenant's events in one JetStream stream.
//
// Every append is a compare-and-swap on its subject. Append reports success
// only if this very entry was stored, a conflict only if it never can be, and
// ErrUncertain when it cannot tell. Appends that wait at the same time share an
// fsync, and a conflict costs only its own entry. Reads come from the leader.
// The package checks no signature: that is the reader's job.
package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/stream"
)

// StreamPrefix and a tenant's name make the name of its stream.
const StreamPrefix = "COUNTERSIGN_LOG_"

// HeaderSignature carries the signature of a message's bytes.
const HeaderSignature = "Countersign-Signature"

// ErrUnsafe means that the stream's config lets it drop or rewrite history.
var ErrUnsafe = errors.New("the stream can lose history")

// Log is one tenant's stream.
type Log struct {
	direct    bool
	stream    stream.Stream
	committer committer
}

func subjects(tenant string) []string {
	return []string{events.LogRoot + "." + tenant + ".>", events.ControlRoot + "." + tenant + ".>"}
}

// Create makes a tenant's stream unless it exists.
func Create(ctx context.Context, conn *nats.Conn, tenant string, replicas int) error {
	return stream.Stream{Conn: conn, Name: StreamPrefix + tenant}.Ensure(ctx, jetstream.StreamConfig{
		Subjects: subjects(tenant), Replicas: replicas, Storage: jetstream.FileStorage,
		Discard: jetstream.DiscardNew, DenyPurge: true, AllowAtomicPublish: true, AllowDirect: replicas <= 1,
	})
}

// Open returns a tenant's log, stream.ErrNoStream or ErrUnsafe.
func Open(ctx context.Context, conn *nats.Conn, tenant string) (*Log, error) {
	s := stream.Stream{Conn: conn, Name: StreamPrefix + tenant}
	info, err := s.Info(ctx)
	if err != nil {
		return nil, err
	}
	if fixes := hazards(info.Config, tenant); len(fixes) > 0 {
		return nil, fmt.Errorf("stream %s: %w; edit it or restore it to %s", s.Name, ErrUnsafe, strings.Join(fixes, ", "))
	}
	return &Log{direct: info.Config.AllowDirect, stream: s, committer: committer{stream: s, echo: echo{more: make(chan struct{}, 1)}}}, nil
}

// hazards lists the settings that a stream must be given before it may hold a log.
func hazards(c jetstream.StreamConfig, tenant string) []string {
	var fixes []string
	need := func(ok bool, fix string) {
		if !ok {
			fixes = append(fixes, fix)
		}
	}
	want := subjects(tenant)
	need(slices.Contains(c.Subjects, want[0]) && slices.Contains(c.Subjects, want[1]), "subjects "+strings.Join(want, " and "))
	need(c.Storage == jetstream.FileStorage, "file storage")
	need(c.Retention == jetstream.LimitsPolicy, "limits retention")
	need(c.Discard == jetstream.DiscardNew, "discard new")
	need(c.MaxAge == 0, "no max_age")
	need(c.MaxBytes <= 0 && c.MaxMsgs <= 0, "no max_bytes or max_msgs, which would refuse outcomes (use storage.limit)")
	need(c.MaxMsgsPerSubject <= 0, "no max_msgs_per_subject")
	need(c.DenyPurge, "deny_purge")
	need(!c.AllowRollup, "no allow_rollup_hdrs")
	need(!c.AllowMsgTTL, "no allow_msg_ttl")
	need(!c.AllowMsgSchedules, "no allow_msg_schedules")
	need(!c.NoAck, "acknowledgements")
	need(c.PersistMode == jetstream.DefaultPersistMode, "the default persist_mode")
	need(c.SubjectTransform == nil && len(c.Sources) == 0, "no sources or subject transform")
	return fixes
}

// Tenants lists the tenants that have a log.
func Tenants(ctx context.Context, conn *nats.Conn) ([]string, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	var tenants []string
	names := js.StreamNames(ctx)
	for name := range names.Name() {
		if tenant, ok := strings.CutPrefix(name, StreamPrefix); ok && events.CheckName(tenant) == nil {
			tenants = append(tenants, tenant)
		}
	}
	return tenants, names.Err()
}

// Last reads the last message on a subject. Its Seq is zero if there is none.
func (l *Log) Last(ctx context.Context, subject string) (events.Stored, error) {
	return found(l.stream.Last(ctx, subject))
}

// LastIs is a cheap way to confirm the sequence of a subject's last message. False proves nothing.
func (l *Log) LastIs(ctx context.Context, subject string, seq uint64) bool {
	return l.direct && l.stream.LastIs(ctx, subject, seq)
}

// Get reads the message at a sequence. Its Seq is zero if there is none.
func (l *Log) Get(ctx context.Context, seq uint64) (events.Stored, error) {
	return found(l.stream.Get(ctx, seq))
}

// Next reads the first message after a sequence that matches the filter. Its Seq is zero if there is none.
func (l *Log) Next(ctx context.Context, filter string, after uint64) (events.Stored, error) {
	return found(l.stream.Next(ctx, filter, after))
}

// Scan visits a subject's messages after a sequence, until visit returns false.
func (l *Log) Scan(ctx context.Context, subject string, after uint64, visit func(events.Stored) bool) error {
	return l.stream.Scan(ctx, subject, after, func(m stream.Message) bool { return visit(stored(m)) })
}

// LastSeq is the sequence of the last message that was ever stored.
func (l *Log) LastSeq(ctx context.Context) (uint64, error) {
	info, err := l.stream.Info(ctx)
	return info.State.LastSeq, err
}

// Follow hands over every message after a sequence, in order, until ctx ends,
// the consumer is lost or handle returns an error; stream.ErrStop ends it cleanly.
func (l *Log) Follow(ctx context.Context, after uint64, handle func([]events.Stored) error) error {
	return l.follow(ctx, stream.Range{Filter: ">", After: after}, handle)
}

func (l *Log) follow(ctx context.Context, r stream.Range, handle func([]events.Stored) error) error {
	return l.stream.Follow(ctx, r, func(messages []stream.Message) error {
		chunk := make([]events.Stored, len(messages))
		for i, m := range messages {
			chunk[i] = stored(m)
		}
		return handle(chunk)
	})
}

// Erase overwrites a message on disk. It is safe to repeat.
func (l *Log) Erase(ctx context.Context, seq uint64) error { return l.stream.Erase(ctx, seq) }

func found(m stream.Message, err error) (events.Stored, error) {
	if errors.Is(err, stream.ErrNoMessage) {
		return events.Stored{}, nil
	}
	return stored(m), err
}

func stored(m stream.Message) events.Stored {
	return events.Stored{
		Subject: m.Subject, Seq: m.Seq, Data: m.Data,
		Signature: m.Header.Get(HeaderSignature), After: checkedAfter(m.Header),
	}
}

// checkedAfter returns the sequence that the server compared before it stored a
// message. Any header that Append does not write may have redirected or hidden
// the comparison, so then the message counts as unchecked.
func checkedAfter(header nats.Header) *uint64 {
	for name, values := range header {
		if len(values) != 1 {
			return nil
		}
		switch name {
		case HeaderSignature, stream.HeaderAfter:
		case stream.HeaderBatchID, stream.HeaderBatchSeq, stream.HeaderBatchCommit:
			if strings.ContainsAny(values[0], "-: ") {
				return nil
			}
		default:
			return nil
		}
	}
	after, err := strconv.ParseUint(header.Get(stream.HeaderAfter), 10, 63)
	if err != nil {
		return nil
	}
	return &after
}
