package eventlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/internal/stream"
)

// The ways in which an append fails. After any error but ErrUncertain the entry is not stored and never will be.
var (
	ErrConflict  = errors.New("another event was stored first")
	ErrUncertain = errors.New("the log did not say whether the event was stored; repeat the command to find out")
	ErrBusy      = errors.New("too many writes are waiting; try again shortly")
	ErrTooLarge  = errors.New("the event is larger than the NATS server's max_payload")
)

const (
	// appendPatience outlasts the election of a stream leader.
	appendPatience = 15 * time.Second
	// headerRoom is more than the headers of an entry in a batch take.
	headerRoom = 512
)

// Entry is a signed event to store if the last message on its subject is still
// at After. Its Data must differ from that of every other entry.
type Entry struct {
	Subject   string
	After     uint64
	Data      []byte
	Signature string
}

func (e Entry) message() *nats.Msg {
	// With a Nats-Msg-Id, a cluster may acknowledge the loser of a race as a duplicate.
	return &nats.Msg{Subject: e.Subject, Data: e.Data, Header: nats.Header{
		stream.HeaderAfter: {strconv.FormatUint(e.After, 10)},
		HeaderSignature:    {e.Signature},
	}}
}

// Append stores an entry and returns its sequence.
func (l *Log) Append(ctx context.Context, e Entry) (uint64, error) {
	if limit := l.stream.Conn.MaxPayload(); int64(len(e.Data)+headerRoom) > limit {
		return 0, fmt.Errorf("%w of %d bytes", ErrTooLarge, limit)
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	seq, err := l.committer.commit(ctx, e)
	if err == nil || errors.Is(err, ErrBusy) {
		return seq, err
	}
	return l.settle(ctx, e, err)
}

// settle sends an entry again until the answer is definite. That is safe
// because the comparison lets at most one copy in.
func (l *Log) settle(ctx context.Context, e Entry, err error) (uint64, error) {
	retry := stream.Retry{Patience: appendPatience}
	mayBeStored := false
	for {
		lost, refused := errors.Is(err, stream.ErrWrongSequence), stream.Refused(err)
		switch {
		case lost && !mayBeStored:
			return 0, ErrConflict
		case lost:
			// A copy of a stored entry is refused just like a loser.
			if winner, err := l.Next(ctx, e.Subject, e.After); err == nil && winner.Seq != 0 {
				if bytes.Equal(winner.Data, e.Data) {
					return winner.Seq, nil
				}
				return 0, ErrConflict
			}
		case !refused && !errors.Is(err, stream.ErrInFlight) && !errors.Is(err, stream.ErrUnreachable):
			mayBeStored = true
		}
		if (refused && !mayBeStored) || !retry.Wait(ctx) {
			if mayBeStored {
				return 0, fmt.Errorf("%w: %w", ErrUncertain, err)
			}
			return 0, fmt.Errorf("append to stream %s: %w", l.stream.Name, err)
		}
		var seq uint64
		if seq, err = l.stream.Publish(ctx, e.message()); err == nil {
			return seq, nil
		}
	}
}
