package eventlog

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/internal/roomy"
	"countersign.example/countersign/internal/stream"
)

const (
	maxWaiting      = 8192
	maxWaitingBytes = 128 << 20
	maxRound        = 512
	maxRoundBytes   = 4 << 20

	// An atomic batch costs about this many fsyncs, and this much besides for the server to stage it.
	batchSyncs    = 4
	batchOverhead = 2 * time.Millisecond

	lingerStep = 500 * time.Microsecond
	maxLinger  = 10 * time.Millisecond
	fullEnough = 96
)

// committer sends waiting entries in rounds, so that those which arrive during
// one round share the next. A lone entry is sent at once.
type committer struct {
	stream stream.Stream
	echo   echo

	mu      sync.Mutex
	waiting []*write
	bytes   int
	running bool

	// singleCost is a moving average of what an entry costs outside a batch. Only the running round uses it.
	singleCost time.Duration
}

type write struct {
	Entry
	seq  uint64
	err  error
	done chan struct{}
}

func (w *write) finish(seq uint64, err error) {
	w.seq, w.err = seq, err
	close(w.done)
}

// commit tries an entry once, with the errors of stream.Publish.
func (c *committer) commit(ctx context.Context, e Entry) (uint64, error) {
	w := &write{Entry: e, done: make(chan struct{})}
	alone, err := c.join(w)
	if err != nil {
		return 0, err
	}
	if alone {
		defer c.handOver(ctx)
		c.send(ctx, []*write{w})
		return w.seq, w.err
	}
	select {
	case <-w.done:
		return w.seq, w.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// join queues a write, unless no round is running: then its caller is to send it alone.
func (c *committer) join(w *write) (alone bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.running:
		c.running = true
		return true, nil
	case len(c.waiting) >= maxWaiting || c.bytes >= maxWaitingBytes:
		return false, ErrBusy
	}
	c.waiting, c.bytes = append(c.waiting, w), c.bytes+len(w.Data)
	return false, nil
}

// handOver starts the rounds of those who came meanwhile. They end when nothing waits.
func (c *committer) handOver(ctx context.Context) {
	if first := c.take(); len(first) > 0 {
		roomy.Go(func() { c.drain(context.WithoutCancel(ctx), first) })
	}
}

func (c *committer) drain(ctx context.Context, round []*write) {
	for ; len(round) > 0; round = c.take() {
		if batched := c.send(ctx, round); batched {
			c.linger()
		}
	}
}

// send finishes every write of a round.
func (c *committer) send(ctx context.Context, round []*write) (batched bool) {
	rest := round
	if batched = c.worthBatching(round); batched {
		if rest = c.sendBatch(ctx, round); len(rest) > 0 {
			rest = c.dropLosers(ctx, rest)
		}
		if c.worthBatching(rest) {
			rest = c.sendBatch(ctx, rest)
		}
	}
	c.sendSingly(ctx, rest)
	if c.stream.Alone() {
		c.echo.add(round)
	}
	return batched
}

// linger lets the next round fill for as long as entries keep coming, since a
// batch costs much the same whatever its size. A load too light to batch never waits.
func (c *committer) linger() {
	for before, began := -1, time.Now(); time.Since(began) < maxLinger; time.Sleep(lingerStep) {
		c.mu.Lock()
		waiting := len(c.waiting)
		c.mu.Unlock()
		if waiting == before || waiting >= fullEnough {
			return
		}
		before = waiting
	}
}

// take removes the next round from the queue. The server cannot judge two
// comparisons on one subject at once, so the second waits.
func (c *committer) take() []*write {
	c.mu.Lock()
	defer c.mu.Unlock()
	var later []*write
	round, taken, size := c.waiting[:0], make(map[string]bool, min(len(c.waiting), maxRound)), 0
	for _, w := range c.waiting {
		if len(round) == maxRound || size >= maxRoundBytes || taken[w.Subject] {
			later = append(later, w)
			continue
		}
		round, taken[w.Subject], size = append(round, w), true, size+len(w.Data)
	}
	c.waiting, c.bytes, c.running = later, c.bytes-size, len(round) > 0
	return round
}

func (c *committer) worthBatching(round []*write) bool {
	if c.singleCost == 0 {
		return len(round) > 4*batchSyncs
	}
	return time.Duration(len(round)-batchSyncs)*c.singleCost > batchOverhead
}

// sendBatch returns the round if the server refused it, since then nothing is stored and each entry may still win.
func (c *committer) sendBatch(ctx context.Context, round []*write) []*write {
	batch := make([]*nats.Msg, len(round))
	for i, w := range round {
		batch[i] = w.message()
	}
	seq, err := c.stream.PublishBatch(ctx, batch)
	if errors.Is(err, stream.ErrWrongSequence) || errors.Is(err, stream.ErrInFlight) || errors.Is(err, stream.ErrBatchTooLarge) || stream.Refused(err) {
		return round
	}
	for _, w := range round {
		w.finish(seq, err)
		seq++
	}
	return nil
}

// dropLosers fails the entries whose subject has moved on. The server does not say which of them sank a batch.
func (c *committer) dropLosers(ctx context.Context, round []*write) []*write {
	var mu sync.Mutex
	var rest []*write
	together(round, func(w *write) {
		if head, err := c.stream.Last(ctx, w.Subject); err == nil && head.Seq > w.After {
			w.finish(0, stream.ErrWrongSequence)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		rest = append(rest, w)
	})
	return rest
}

func (c *committer) sendSingly(ctx context.Context, round []*write) {
	if len(round) == 0 {
		return
	}
	started := time.Now()
	together(round, func(w *write) { w.finish(c.stream.Publish(ctx, w.message())) })
	// The cap keeps one timeout from passing for a slow disk.
	cost := min(time.Since(started)/time.Duration(len(round)), 2*batchOverhead)
	// A wait for the processor would not shrink in a batch, so the estimate leans toward the quickest rounds.
	if cost < c.singleCost || c.singleCost == 0 {
		c.singleCost = (cost + cmp.Or(c.singleCost, cost)) / 2
	} else {
		c.singleCost += min(cost-c.singleCost, c.singleCost) / 16
	}
}

func together(round []*write, do func(*write)) {
	var group sync.WaitGroup
	for _, w := range round[1:] {
		roomy.GoIn(&group, func() { do(w) })
	}
	do(round[0])
	group.Wait()
}
