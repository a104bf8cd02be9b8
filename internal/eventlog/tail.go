package eventlog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/stream"
)

const (
	// soloStreak is how many of its own messages a process gets from a consumer before it does without.
	soloStreak = 16
	// soloIdle bounds how long another writer's message can go unseen without a consumer.
	soloIdle     = 400 * time.Millisecond
	maxEchoBytes = 32 << 20
)

// Tail is Follow for the one reader that stays at the log's end. While this is
// the server's only client, it hands over what this Log has had acknowledged and
// spares the server from sending it back. A gap or a lull brings the consumer back.
func (l *Log) Tail(ctx context.Context, after uint64, handle func([]events.Stored) error) error {
	advance := func(chunk []events.Stored) error {
		after = chunk[len(chunk)-1].Seq
		return handle(chunk)
	}
	for {
		streak := 0
		err := l.Follow(ctx, after, func(chunk []events.Stored) error {
			if err := advance(chunk); err != nil {
				return err
			}
			if streak += l.committer.echo.forget(after); streak >= soloStreak && l.stream.Alone() {
				return stream.ErrStop
			}
			return nil
		})
		if err == nil {
			err = l.solo(ctx, after, advance)
		}
		if err != nil {
			return err
		}
	}
}

// solo returns nil when a consumer is needed again.
func (l *Log) solo(ctx context.Context, after uint64, handle func([]events.Stored) error) error {
	echo, lull := &l.committer.echo, time.NewTimer(soloIdle)
	defer lull.Stop()
	for l.stream.Alone() {
		chunk, gap := echo.take(after)
		if len(chunk) > 0 {
			if err := handle(chunk); err != nil {
				return err
			}
			after = chunk[len(chunk)-1].Seq
			lull.Reset(soloIdle)
		}
		if gap {
			return nil
		}
		select {
		case <-echo.more:
		case <-lull.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// echo holds acknowledged entries in the order of their sequences. It may lack any of them.
type echo struct {
	more chan struct{}

	mu     sync.Mutex
	stored []events.Stored
	bytes  int
}

// add takes a round that has ended.
func (e *echo) add(round []*write) {
	slices.SortFunc(round, func(a, b *write) int { return cmp.Compare(a.seq, b.seq) })
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.bytes > maxEchoBytes {
		e.stored, e.bytes = nil, 0
	}
	for _, w := range round {
		if w.err == nil {
			e.stored = append(e.stored, events.Stored{Subject: w.Subject, Seq: w.seq, Data: w.Data, Signature: w.Signature, After: &w.After})
			e.bytes += len(w.Data)
		}
	}
	select {
	case e.more <- struct{}{}:
	default:
	}
}

// forget drops the entries up to a sequence, and counts them.
func (e *echo) forget(upTo uint64) int {
	return len(e.cut(func(s events.Stored) bool { return s.Seq <= upTo }))
}

// take removes the entries that follow a sequence without a gap, and reports whether others lie beyond one.
func (e *echo) take(after uint64) (run []events.Stored, gap bool) {
	e.forget(after)
	run = e.cut(func(s events.Stored) bool {
		after++
		gap = s.Seq != after
		return !gap
	})
	return run, gap
}

func (e *echo) cut(while func(events.Stored) bool) []events.Stored {
	e.mu.Lock()
	defer e.mu.Unlock()
	n := 0
	for ; n < len(e.stored) && while(e.stored[n]); n++ {
		e.bytes -= len(e.stored[n].Data)
	}
	front := e.stored[:n:n]
	if e.stored = e.stored[n:]; len(e.stored) == 0 {
		e.stored = nil
	}
	return front
}
