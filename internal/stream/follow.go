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
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrived := make(chan *nats.Msg, chunkMessages/4)
	sub, err := s.subscribe(ctx, r, arrived)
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
		chunk, drained, err := receive(ctx, arrived)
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
// no pull requests, and flow control bounds the bytes that are buffered. A
// synchronous subscription would also bound their number, and drop small messages.
func (s Stream) subscribe(ctx context.Context, r Range, arrived chan<- *nats.Msg) (*nats.Subscription, error) {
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
	sub, err := js.Subscribe(r.Filter, func(m *nats.Msg) {
		select {
		case arrived <- m:
		case <-ctx.Done():
		}
	}, nats.BindStream(s.Name), nats.OrderedConsumer(), nats.StartSequence(r.After+1))
	if err != nil {
		return nil, err
	}
	return sub, sub.SetPendingLimits(-1, -1)
}

// receive returns the messages that have arrived, or none after idleCheck.
func receive(ctx context.Context, arrived <-chan *nats.Msg) (chunk []Message, drained bool, err error) {
	idle := time.After(idleCheck)
	for size := 0; len(chunk) == 0 || (len(arrived) > 0 && len(chunk) < chunkMessages && size < chunkBytes); {
		select {
		case m := <-arrived:
			meta, err := m.Metadata()
			if err != nil {
				return nil, false, err
			}
			chunk = append(chunk, Message{Subject: m.Subject, Seq: meta.Sequence.Stream, Header: m.Header, Data: m.Data})
			size, drained = size+len(m.Data), meta.NumPending == 0
		case <-idle:
			return chunk, false, nil
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
	}
	return chunk, drained, nil
}
