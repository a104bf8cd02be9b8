package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// Range selects the messages to follow.
type Range struct {
	Filter string
	After  uint64
	// Finite ends the reading at the last message that matches.
	Finite bool
}

// ErrStop ends Follow without an error when its handler returns it.
var ErrStop = errors.New("stop following")

// Bounds on what is handed over at once.
const (
	chunkMessages = 1024
	chunkBytes    = 4 << 20
)

// idleCheck is how long a silent consumer is trusted before the leader is asked whether it has missed something.
const idleCheck = time.Second

// Follow hands over messages in order, as many at a time as have arrived. It
// returns an error when the consumer is lost; the caller resumes where it was.
func (s Stream) Follow(ctx context.Context, r Range, handle func([]Message) error) error {
	sub, err := s.subscribe(ctx, r)
	if err != nil {
		return fmt.Errorf("follow stream %s: %w", s.Name, err)
	}
	defer func() { _ = sub.Unsubscribe() }()
	suspect := false
	for check := r.Finite; ; {
		if check {
			_, err := s.Next(ctx, r.Filter, r.After)
			switch behind := err == nil; {
			case !behind && !errors.Is(err, ErrNoMessage):
				return err
			case !behind && r.Finite:
				return nil
			case behind && suspect:
				return fmt.Errorf("follow stream %s: the consumer has stalled: %w", s.Name, ErrUnreachable)
			default:
				suspect = behind
			}
		}
		chunk, drained, err := receive(ctx, sub)
		if err != nil {
			return err
		}
		if check = len(chunk) == 0 || (drained && r.Finite); len(chunk) == 0 {
			continue
		}
		suspect, r.After = false, chunk[len(chunk)-1].Seq
		if err := handle(chunk); errors.Is(err, ErrStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// subscribe makes an ordered push consumer: it needs no acknowledgements and
// no pull requests, and flow control bounds what is buffered.
func (s Stream) subscribe(ctx context.Context, r Range) (*nats.Subscription, error) {
	if !s.Conn.IsConnected() {
		return nil, ErrUnreachable
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	js, err := s.Conn.JetStream(nats.MaxWait(answerTimeout))
	if err != nil {
		return nil, err
	}
	return js.SubscribeSync(r.Filter, nats.BindStream(s.Name), nats.OrderedConsumer(), nats.StartSequence(r.After+1))
}

// receive returns the messages that have arrived, or none after idleCheck.
func receive(ctx context.Context, sub *nats.Subscription) (chunk []Message, drained bool, err error) {
	idle, cancel := context.WithTimeout(ctx, idleCheck)
	defer cancel()
	for size := 0; len(chunk) < chunkMessages && size < chunkBytes; {
		m, err := sub.NextMsgWithContext(idle)
		if err != nil && idle.Err() != nil {
			return chunk, false, ctx.Err()
		}
		if err != nil {
			return nil, false, fmt.Errorf("the consumer is lost: %w: %w", err, ErrUnreachable)
		}
		meta, err := m.Metadata()
		if err != nil {
			return nil, false, err
		}
		chunk = append(chunk, Message{Subject: m.Subject, Seq: meta.Sequence.Stream, Header: m.Header, Data: m.Data})
		size, drained = size+len(m.Data), meta.NumPending == 0
		if waiting, _, _ := sub.Pending(); waiting <= 0 {
			break
		}
	}
	return chunk, drained, nil
}
