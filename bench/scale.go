package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/stream"
)

type scaleCmd struct {
	Open int `default:"1000000" help:"How many reviews to leave open."`
}

// backlog is a site that fills up with open reviews.
type backlog struct {
	*site
	agent, reviewer *client.Client
	inbox           *browser
	open            int
	// unvoted is a shuffled list of old reviews that no step has touched.
	unvoted []int
}

func openID(n int) string { return "open/" + strconv.Itoa(n) }

func (c *scaleCmd) Run(ctx context.Context, f *flags) error {
	s := newSite(ctx, f.Bin, nil)
	defer s.close()
	server := s.serve(s.config())
	b := &backlog{site: s, agent: s.client("agent"), reviewer: s.client("reviewer"), inbox: s.signIn("reviewer")}

	b.fill(c.Open / 100)
	b.warm()
	b.fill(c.Open / 10)
	b.replay()
	b.fill(c.Open)
	b.memory("after the fill")
	b.replay()
	b.warm()
	b.coldVotes()

	_ = server.Stop(os.Kill) // It reports the kill.
	report("start after SIGKILL, until ready", "%.1f s", seconds(func() { s.start(server) }))
	b.memory("after that start")
	return nil
}

func (b *backlog) fill(total int) {
	from := b.open
	result := must(bench.Measure(b.ctx, manyCallers, total-from, func(ctx context.Context, _, n int) error {
		_, err := b.agent.Propose(ctx, api.ProposeRequest{Kind: "refund", ID: openID(from + n), Action: bench.Action(from+n, actionBytes)})
		return err
	}, nil))
	b.open, b.unvoted = total, rand.Perm(total-from) //nolint:gosec // Any order will do.
	for i := range b.unvoted {
		b.unvoted[i] += from
	}
	b.projected()
	report(fmt.Sprintf("\n%d open reviews", total), " proposed at %.0f a second", result.PerSecond)
}

// projected waits for the projector, and returns the length of the log.
func (b *backlog) projected() uint64 {
	admin := b.connect(keys.Admin)
	defer admin.Close()
	end := must(stream.Stream{Conn: admin, Name: eventlog.StreamPrefix + bench.Scope(0).Tenant}.Info(b.ctx)).State.LastSeq
	until(b.ctx, "the projector has caught up", func() bool {
		checkpoint, err := index.NewBucket(admin, bench.Scope(0).Tenant).Checkpoint(b.ctx)
		return err == nil && checkpoint.Seq >= end
	})
	return end
}

func (b *backlog) take() string {
	n := b.unvoted[0]
	b.unvoted = b.unvoted[1:]
	return openID(n)
}

func (b *backlog) resident() float64 {
	return b.metric(b.address().HTTP, "process_resident_memory_bytes")
}

// memory is read at once and again at rest, when the server's block caches and the collector's headroom have gone.
func (b *backlog) memory(when string) {
	busy := b.resident()
	time.Sleep(40 * time.Second)
	report("resident bytes a review, "+when, "%.0f; %.0f at rest", busy/float64(b.open), b.resident()/float64(b.open))
}

// warm times a reviewer who has just opened the review that they then read again and vote on.
func (b *backlog) warm() {
	var cold, get, vote, page []float64
	for range 300 {
		id := b.take()
		cold = append(cold, seconds(func() { must(b.reviewer.Get(b.ctx, id)) }))
		get = append(get, seconds(func() { must(b.reviewer.Get(b.ctx, id)) }))
		vote = append(vote, seconds(func() { must(b.reviewer.Reject(b.ctx, id, 1, "")) }))
	}
	// These outlast a collection of the large heap, which the first gets set off.
	for range 5000 {
		page = append(page, seconds(func() { b.inbox.get("/queue/" + bench.Scope(0).String()) }))
	}
	report("median ms: first get, warm get, vote, first inbox page", "%.3f  %.3f  %.3f  %.3f",
		median(cold)*1000, median(get)*1000, median(vote)*1000, median(page)*1000)
}

// peak runs a function and returns its time and the most that a gauge showed meanwhile.
func peak(gauge func() float64, run func()) (took, most float64) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(500 * time.Millisecond):
				most = max(most, gauge())
			}
		}
	})
	took = seconds(run)
	close(done)
	watching.Wait()
	return took, most
}

// replay times the two jobs that read the whole log.
func (b *backlog) replay() {
	admin := b.connect(keys.Admin)
	defer admin.Close()
	events, before := float64(b.projected()), b.resident()
	check(must(jetstream.New(admin)).DeleteKeyValue(b.ctx, index.BucketPrefix+bench.Scope(0).Tenant))
	took, most := peak(b.resident, func() { b.projected() })
	report(fmt.Sprintf("projection rebuild of %.0f events", events), "%.1f s, %.0f a second; resident %.0f to at most %.0f MiB",
		took, events/took, before/(1<<20), most/(1<<20))

	file := filepath.Join(b.root, "export")
	exported := seconds(func() { b.cli("audit", "export", file) })
	took = seconds(func() { b.cli("audit", "verify", file) })
	report("audit verify of the same", "%.1f s, %.0f a second; at most %d MiB; export %.1f s", took, events/took, b.lastPeak>>10, exported)
	check(os.Remove(file))
}

// coldVotes compares the main job alone with the main job while 20 votes a second land on old reviews.
func (b *backlog) coldVotes() {
	job := b.job()
	var alone, disturbed []float64
	for range 3 {
		alone = append(alone, must(job.Run(b.ctx, load(manyCallers, 15000))).PerSecond)
		ctx, stop := context.WithCancel(b.ctx)
		var votes errgroup.Group
		votes.Go(func() error {
			for tick := time.Tick(time.Second / 20); ctx.Err() == nil; <-tick {
				id := b.take()
				votes.Go(func() error {
					_, err := b.reviewer.Reject(b.ctx, id, 1, "")
					return err
				})
			}
			return nil
		})
		disturbed = append(disturbed, must(job.Run(b.ctx, load(manyCallers, 15000))).PerSecond)
		stop()
		check(votes.Wait())
	}
	report("operations a second: alone, and under 20 cold votes a second", "%.0f  %.0f  (%.2fx)", median(alone), median(disturbed), median(disturbed)/median(alone))
}
