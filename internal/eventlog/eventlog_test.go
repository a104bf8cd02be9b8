package eventlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/stream"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, conn *nats.Conn, replicas int) *Log {
	t.Helper()
	check(t, Create(t.Context(), conn, "acme", replicas))
	l, err := Open(t.Context(), conn, "acme")
	check(t, err)
	return l
}

func entry(handle any, after uint64, data string) Entry {
	return Entry{Subject: fmt.Sprint("countersign.log.acme.p.", handle), After: after, Data: []byte(data), Signature: "key.sig"}
}

// inOneRound appends the entries while no round may start, so that they are sent together.
func inOneRound(t *testing.T, l *Log, entries []Entry) ([]uint64, []error) {
	t.Helper()
	c := &l.committer
	waiting := func(n int, running bool) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		reached := len(c.waiting) == n && c.running == running
		c.running = c.running || reached
		return reached
	}
	brokertest.Eventually(t, "no round runs", func() bool { return waiting(0, false) })
	seqs, errs := make([]uint64, len(entries)), make([]error, len(entries))
	var group sync.WaitGroup
	for i, e := range entries {
		group.Go(func() { seqs[i], errs[i] = l.Append(t.Context(), e) })
	}
	brokertest.Eventually(t, "all wait", func() bool { return waiting(len(entries), true) })
	c.singleCost = time.Millisecond
	c.drain(t.Context(), c.take())
	group.Wait()
	return seqs, errs
}

func TestRacersHaveOneWinner(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		logs := []*Log{open(t, conn, replicas)}
		for range 3 {
			logs = append(logs, open(t, brokertest.Connect(t, conn.ConnectedUrl()), replicas))
		}
		const subjects = 100
		var wins [subjects]atomic.Int32
		var group sync.WaitGroup
		for i := range subjects * 8 {
			group.Go(func() {
				e := entry(i/8, 0, fmt.Sprint(i))
				seq, err := logs[i%4].Append(t.Context(), e)
				if errors.Is(err, ErrConflict) {
					return
				}
				wins[i/8].Add(1)
				if got, _ := logs[0].Get(t.Context(), seq); err != nil || !bytes.Equal(got.Data, e.Data) {
					t.Errorf("entry %d: error %v, and its sequence holds %q", i, err, got.Data)
				}
			})
		}
		group.Wait()
		for i := range wins {
			if n := wins[i].Load(); n != 1 {
				t.Errorf("subject %d has %d winners", i, n)
			}
		}
	})
}

func TestAConflictInABatchCostsOnlyItsOwnEntry(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		l := open(t, conn, replicas)
		var entries []Entry
		for i := range 60 {
			head, err := l.Append(t.Context(), entry(i, 0, "first"))
			check(t, err)
			if i%10 == 0 {
				head = 0
			}
			entries = append(entries, entry(i, head, fmt.Sprint("second ", i)))
		}
		seqs, errs := inOneRound(t, l, entries)
		for i, e := range entries {
			if i%10 == 0 {
				if !errors.Is(errs[i], ErrConflict) {
					t.Errorf("stale entry %d: %v", i, errs[i])
				}
				continue
			}
			check(t, errs[i])
			m, err := l.stream.Get(t.Context(), seqs[i])
			check(t, err)
			if s := stored(m); !bytes.Equal(s.Data, e.Data) || s.After == nil || *s.After != e.After || m.Header.Get(stream.HeaderBatchID) == "" {
				t.Errorf("entry %d was not stored in a batch with its comparison: %q %v", i, m.Data, m.Header)
			}
		}
		var followed uint64
		check(t, l.Follow(t.Context(), 0, func(chunk []events.Stored) error {
			for _, s := range chunk {
				if followed++; s.Seq != followed || s.After == nil {
					t.Errorf("message %d was followed as %+v", followed, s)
				}
			}
			if followed == 60+54 {
				return stream.ErrStop
			}
			return nil
		}))
	})
}

func TestAmbiguousPublishesAreSettled(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		direct := open(t, conn, replicas)
		lost, err := conn.SubscribeSync("countersign.lag.>")
		check(t, err)
		check(t, conn.Flush())
		var group sync.WaitGroup
		for name, c := range map[string]struct {
			from, to string
			entries  int
			rival    bool
		}{
			"ack":      {from: "_INBOX", to: "_INBOY", entries: 1},
			"batchAck": {from: "_INBOX", to: "_INBOY", entries: 30},
			"publish":  {from: ".log.", to: ".lag.", entries: 1},
			"race":     {from: ".log.", to: ".lag.", entries: 1, rival: true},
		} {
			var fired atomic.Bool
			l := open(t, brokertest.Connect(t, conn.ConnectedUrl(), brokertest.OnWrite(func(out []byte) {
				_, publish, _ := bytes.Cut(out, []byte("HPUB countersign"))
				if at := bytes.Index(publish, []byte(c.from)); at >= 0 && !fired.Swap(true) {
					copy(publish[at:], c.to)
					if c.rival {
						_, _ = direct.Append(t.Context(), entry(name+"0", 0, "rival"))
					}
				}
			})), replicas)
			var entries []Entry
			for i := range c.entries {
				entries = append(entries, entry(fmt.Sprint(name, i), 0, fmt.Sprint("mine ", i)))
			}
			group.Go(func() {
				seqs, errs := inOneRound(t, l, entries)
				for i, e := range entries {
					head, _ := direct.Last(t.Context(), e.Subject)
					won := errs[i] == nil && head.Seq == seqs[i] && bytes.Equal(head.Data, e.Data)
					if !fired.Load() || won == c.rival || errors.Is(errs[i], ErrConflict) != c.rival {
						t.Errorf("lost %s: fired %v, sequence %d, error %v, head %q", name, fired.Load(), seqs[i], errs[i], head.Data)
					}
				}
			})
		}
		group.Wait()
		diverted, _, _ := lost.Pending()
		if last, _ := direct.LastSeq(t.Context()); last != 33 || diverted != 2 {
			t.Errorf("the log holds %d messages and %d were diverted, want 33 and 2", last, diverted)
		}
	})
}

func TestAnUnansweredAppendIsUncertain(t *testing.T) {
	t.Parallel()
	conn := brokertest.Start(t)
	direct := open(t, conn, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	l := open(t, brokertest.Connect(t, conn.ConnectedUrl(), brokertest.OnWrite(func(out []byte) {
		if bytes.Contains(out, []byte("HPUB")) {
			copy(out[bytes.LastIndex(out, []byte("_INBOX")):], "_INBOY")
			cancel()
		}
	})), 1)
	e := entry("a", 0, "x")
	if _, err := l.Append(ctx, e); !errors.Is(err, ErrUncertain) {
		t.Fatalf("got %v", err)
	}
	brokertest.Eventually(t, "the entry turns out to be stored", func() bool {
		head, _ := direct.Last(t.Context(), e.Subject)
		return head.Seq == 1
	})
}

func TestAppendsSurviveTheLeadersDeath(t *testing.T) {
	t.Parallel()
	conn, servers := brokertest.ClusterServers(t)
	l := open(t, conn, 3)
	info, err := l.stream.Info(t.Context())
	check(t, err)
	const writers, each = 40, 10
	var acknowledged atomic.Uint64
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			var head uint64
			for i := range each {
				var err error
				if head, err = l.Append(t.Context(), entry(w, head, fmt.Sprint(w, "/", i))); err != nil {
					t.Errorf("writer %d: %v", w, err)
					return
				}
				if acknowledged.Add(1) != writers {
					continue
				}
				for _, s := range servers {
					if s.Name() == info.Cluster.Leader {
						s.Shutdown()
					}
				}
			}
		})
	}
	group.Wait()
	after, err := l.stream.Info(t.Context())
	check(t, err)
	if after.Cluster.Leader == info.Cluster.Leader || after.State.Msgs != writers*each {
		t.Errorf("leader %s then %s, with %d messages", info.Cluster.Leader, after.Cluster.Leader, after.State.Msgs)
	}
}

func TestOnlyAPlainComparisonCounts(t *testing.T) {
	t.Parallel()
	l := open(t, brokertest.Start(t), 1)
	for name, header := range map[string]nats.Header{
		"none":       {},
		"redirected": {stream.HeaderAfter: {"0"}, jetstream.ExpectedLastSubjSeqSubjHeader: {"countersign.log.acme.p.other"}},
		"doubled":    {stream.HeaderAfter: {"0", "7"}},
		"lowercase":  {strings.ToLower(stream.HeaderAfter): {"7"}},
		"foreign":    {stream.HeaderAfter: {"0"}, "Note": {"x"}},
	} {
		seq, err := l.stream.Publish(t.Context(), &nats.Msg{Subject: entry(name, 0, "").Subject, Header: header})
		check(t, err)
		if s, err := l.Get(t.Context(), seq); err != nil || s.Seq != seq || s.After != nil {
			t.Errorf("%s: %+v, %v", name, s, err)
		}
	}
	if _, err := l.Append(t.Context(), entry("big", 0, strings.Repeat("x", 1<<20))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("an oversized entry: %v", err)
	}
}

func TestAStreamThatCanDropHistoryIsRefused(t *testing.T) {
	t.Parallel()
	conn := brokertest.Start(t)
	info, err := open(t, conn, 1).stream.Info(t.Context())
	check(t, err)
	for fix, spoil := range map[string]func(*jetstream.StreamConfig){
		"max_age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 5 },
		"discard":              func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld },
		"deny_purge":           func(c *jetstream.StreamConfig) { c.DenyPurge = false },
		"allow_msg_ttl":        func(c *jetstream.StreamConfig) { c.AllowMsgTTL = true },
		"file":                 func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"retention":            func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
	} {
		config := info.Config
		config.Subjects = subjects(fix)
		spoil(&config)
		check(t, stream.Stream{Conn: conn, Name: StreamPrefix + fix}.Ensure(t.Context(), config))
		_, err := Open(t.Context(), conn, fix)
		if _, advice, _ := strings.Cut(fmt.Sprint(err), ";"); !errors.Is(err, ErrUnsafe) || !strings.Contains(advice, fix) {
			t.Errorf("%s: %v", fix, err)
		}
	}
}
