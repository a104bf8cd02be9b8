package notify

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
)

// Bucket is the KV bucket in which every channel keeps its place.
const Bucket = "COUNTERSIGN_NOTIFY"

// places records what each channel has sent: a log sequence, and a digest for
// each open doubt. Writes need no compare-and-swap, since whatever any copy
// writes is true, and an older value only repeats messages.
type places struct {
	store  *store.Store
	stream stream.Stream
}

func newPlaces(s *store.Store) places {
	return places{store: s, stream: stream.Stream{Conn: s.Options().Conn, Name: "KV_" + Bucket}}
}

const keyRoot = "$KV." + Bucket + "."

func seqKey(c Channel) string { return keyRoot + c.key() + ".seq" }

func doubtKey(c Channel, doubt string) string { return keyRoot + c.key() + ".doubt." + doubt }

// resume gives the sequence after which a channel goes on. A channel that has
// no place, or one beyond the end of a restored log, starts at the log's end.
func (p places) resume(ctx context.Context, c Channel) (uint64, error) {
	if err := p.ensure(ctx); err != nil {
		return 0, err
	}
	saved, err := p.stream.Last(ctx, seqKey(c))
	if err != nil && !errors.Is(err, stream.ErrNoMessage) {
		return 0, err
	}
	var end uint64
	// A tenant that review-service has yet to create starts at its beginning.
	t, err := p.store.Tenant(ctx, c.Tenant)
	if err == nil {
		end, err = t.Log().LastSeq(ctx)
	}
	if err != nil && !errors.Is(err, store.ErrNoTenant) {
		return 0, err
	}
	if seq, err := strconv.ParseUint(string(saved.Data), 10, 64); err == nil && seq <= end {
		return seq, nil
	}
	return end, p.save(ctx, c, end)
}

func (p places) ensure(ctx context.Context) error {
	return p.stream.Ensure(ctx, jetstream.StreamConfig{
		Subjects: []string{keyRoot + ">"}, Replicas: p.store.Options().Replicas, Storage: jetstream.FileStorage,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DenyDelete: true, AllowRollup: true, AllowDirect: true, AllowMsgTTL: true,
	})
}

// put makes the bucket again if someone has deleted it.
func (p places) put(ctx context.Context, m *nats.Msg) error {
	_, err := p.stream.Publish(ctx, m)
	if errors.Is(err, stream.ErrUnreachable) && p.ensure(ctx) == nil {
		_, err = p.stream.Publish(ctx, m)
	}
	return err
}

func (p places) save(ctx context.Context, c Channel, seq uint64) error {
	return p.put(ctx, &nats.Msg{Subject: seqKey(c), Data: strconv.AppendUint(nil, seq, 10)})
}

// doubts lists the doubts of which a channel has been told.
func (p places) doubts(ctx context.Context, c Channel) (map[string]bool, error) {
	subjects, err := p.stream.Subjects(ctx, doubtKey(c, "*"))
	told := map[string]bool{}
	for _, subject := range subjects {
		told[strings.TrimPrefix(subject, doubtKey(c, ""))] = true
	}
	return told, err
}

func (p places) markDoubt(ctx context.Context, c Channel, doubt string) error {
	return p.put(ctx, &nats.Msg{Subject: doubtKey(c, doubt)})
}

// forgetDoubt replaces the key with a delete marker, which itself expires.
func (p places) forgetDoubt(ctx context.Context, c Channel, doubt string) error {
	return p.put(ctx, &nats.Msg{Subject: doubtKey(c, doubt), Header: nats.Header{"KV-Operation": {"DEL"}, jetstream.MsgTTLHeader: {"1s"}}})
}
