package stream

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

// Headers that the server acts on and then stores with the message.
const (
	HeaderAfter       = jetstream.ExpectedLastSubjSeqHeader
	HeaderBatchID     = "Nats-Batch-Id"
	HeaderBatchSeq    = "Nats-Batch-Sequence"
	HeaderBatchCommit = "Nats-Batch-Commit"
)

// The most messages in one atomic batch: on a server with the shipped config, and on one with NATS's default.
const (
	MaxBatch        = 10_000
	DefaultMaxBatch = 1000
)

// Publish sends a message once and returns its sequence. After an error that
// is neither Refused nor one of this package's, the message may have been stored.
func (s Stream) Publish(ctx context.Context, m *nats.Msg) (uint64, error) {
	var ack struct {
		Error  *jetstream.APIError `json:"error"`
		Stream string              `json:"stream"`
		Seq    uint64              `json:"seq"`
	}
	if err := s.ask(ctx, m, &ack, &ack.Error); err != nil {
		return 0, err
	}
	if ack.Stream != s.Name || ack.Seq == 0 {
		return 0, fmt.Errorf("the acknowledgement is not from stream %s", s.Name)
	}
	return ack.Seq, nil
}

// PublishBatch stores all of the messages or none, under one fsync, and returns
// the first of their consecutive sequences. It adds to their headers. Errors are as for Publish.
func (s Stream) PublishBatch(ctx context.Context, batch []*nats.Msg) (uint64, error) {
	if len(batch) == 1 {
		return s.Publish(ctx, batch[0])
	}
	id := []string{nuid.Next()}
	member := func(i int) *nats.Msg {
		m := batch[i]
		if m.Header == nil {
			m.Header = nats.Header{}
		}
		m.Header[HeaderBatchID], m.Header[HeaderBatchSeq] = id, []string{strconv.Itoa(i + 1)}
		return m
	}
	last := len(batch) - 1
	for i := range last {
		// Without its commit, what has been sent of the batch is never stored.
		if !s.Conn.IsConnected() || s.Conn.PublishMsg(member(i)) != nil {
			return 0, ErrUnreachable
		}
	}
	commit := member(last)
	commit.Header.Set(HeaderBatchCommit, "1")
	seq, err := s.Publish(ctx, commit)
	if err != nil {
		return 0, err
	}
	return seq - uint64(last), nil //nolint:gosec // A length is not negative.
}

// parseHeader accepts only the exact form that clients write. The client's own
// parser is more lenient than the server's, and so could show a header that the
// server never acted on.
func parseHeader(raw []byte) nats.Header {
	lines, started := strings.CutPrefix(string(raw), "NATS/1.0\r\n")
	lines, ended := strings.CutSuffix(lines, "\r\n\r\n")
	if !started || !ended {
		return nil
	}
	header := nats.Header{}
	for line := range strings.SplitSeq(lines, "\r\n") {
		name, value, ok := strings.Cut(line, ": ")
		if !ok || strings.ContainsAny(line, "\r\n") {
			return nil
		}
		header.Add(name, value)
	}
	return header
}
