package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/store"
	. "countersign.example/countersign/internal/store/storetest" //nolint:revive,staticcheck // The fixture is this test's vocabulary.
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// publish stores a message as anyone with publish rights could, and returns its sequence.
func publish(t *testing.T, p *Process, s events.Stored) uint64 {
	t.Helper()
	header := nats.Header{eventlog.HeaderSignature: {s.Signature}}
	if s.After != nil {
		header.Set(stream.HeaderAfter, strconv.FormatUint(*s.After, 10))
	}
	log := stream.Stream{Conn: p.Store.Options().Conn, Name: eventlog.StreamPrefix + Scope.Tenant}
	return Must(log.Publish(t.Context(), &nats.Msg{Subject: s.Subject, Header: header, Data: s.Data}))(t)
}

// signed encodes the event that would follow op.
func signed(t *testing.T, p *Process, op review.Operation, use events.KeyUse, event events.Event) events.Stored {
	t.Helper()
	data := Must(events.Encode(events.Record{
		Address: op.Address, Revision: op.Revision + 1, Prev: op.Head, Time: p.Store.Now(), Event: event,
		Filing: events.Filing{Standing: op.Standing()},
	}))(t)
	return events.Stored{Subject: op.Address.Subject(), Data: data, Signature: p.Store.Options().Keys.Signer(use).Sign(data), After: &op.Head.Seq}
}

func claim(by string) store.Decision {
	return func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Claim(events.Act{Version: 1, By: by}, now)
	}
}

func TestOneOfConcurrentTransitionsIsStored(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p := Start(t, conn, replicas)
		processes := []*Process{p, p.Another(), p.Another()}
		for round := range 20 {
			id := fmt.Sprint(round)
			address := p.Propose(Reviewed, id).Address
			var winners atomic.Int32
			var group sync.WaitGroup
			for i := range 6 {
				group.Go(func() {
					name := fmt.Sprint("r", i)
					op, stored, err := processes[i%3].Update(t.Context(), address, claim(name))
					if stored {
						winners.Add(1)
					}
					if stored != (op.Current().Claimant == name) || stored == errors.Is(err, review.ErrAlreadyClaimed) {
						t.Errorf("%s: stored %v, claimant %q, error %v", name, stored, op.Current().Claimant, err)
					}
				})
			}
			group.Wait()
			if types := p.Types(id); winners.Load() != 1 || len(types) != 2 {
				t.Fatalf("%d winners, history %v", winners.Load(), types)
			}
		}
	})
}

func TestRefusalsAndNoOpsRestOnTheLeadersHead(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	// This store is never run, so nothing tells it of the other's writes.
	options := p.Store.Options()
	options.Registry = nil
	deaf := Must(Must(store.New(options))(t).Tenant(t.Context(), Scope.Tenant))(t)
	address := p.Propose(Reviewed, "a").Address
	if _, stored, err := deaf.Update(t.Context(), address, claim("ann")); !stored {
		t.Fatalf("an operation that is not cached was refused: %v", err)
	}
	p.Do("a", Vote("bob", false))
	op, stored, err := deaf.Update(t.Context(), address, p.Proposal(Reviewed, "a"))
	if stored || err != nil || op.Status != events.StatusRejected {
		t.Errorf("a repeat: stored %v, status %s, error %v", stored, op.Status, err)
	}
	if _, err := p.Store.Tenant(t.Context(), "other"); !errors.Is(err, store.ErrNoTenant) {
		t.Errorf("an unknown tenant: %v", err)
	}
	if _, err := p.Load(t.Context(), events.Address{Scope: Scope, Handle: "*"}); err == nil {
		t.Error("a wildcard was loaded")
	}
}

func TestEachEventIsVerifiedOnceAndOurOwnNever(t *testing.T) {
	t.Parallel()
	writer := Start(t, brokertest.Start(t), 1)
	reader := writer.Another()
	const checks = "countersign_signature_checks_total"
	before := reader.Metric(checks)
	changed, stop := reader.Watch(writer.Address("a"))
	defer stop()
	writer.Propose(Reviewed, "a")
	<-changed
	head := writer.Do("a", Vote("ann", true)).Head
	brokertest.Eventually(t, "the reader has followed", func() bool { return reader.Position() == head.Seq })
	for _, p := range []*Process{writer, reader, reader} {
		if op := p.Get("a"); op.Head != head || len(p.Types("a")) != 2 || !bytes.Contains(op.Current().Action, []byte("10.10")) {
			t.Errorf("loaded %+v", op)
		}
	}
	if own, other := writer.Metric(checks), reader.Metric(checks)-before; own != 0 || other != 2 {
		t.Errorf("the writer checked %v signatures and the reader %v", own, other)
	}
}

func TestBadHistoryQuarantinesOnlyItsOperation(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p := Start(t, conn, replicas)
		vote := events.Approved{Act: events.Act{Version: 1, By: "ann"}}
		message := func(seq uint64) events.Stored { return Must(p.Log().Get(t.Context(), seq))(t) }
		first := func(op review.Operation) uint64 { return Must(p.Links(t.Context(), op.Address))(t)[0].Seq }
		healthy := p.Propose(Reviewed, "healthy")
		faults := map[string]func(op review.Operation){
			"altered": func(op review.Operation) {
				s := signed(t, p, op, events.ReviewKey, vote)
				s.Data = bytes.Replace(s.Data, []byte("ann"), []byte("bob"), 1)
				publish(t, p, s)
			},
			"wrong key": func(op review.Operation) { publish(t, p, signed(t, p, op, events.LedgerKey, vote)) },
			"illegal": func(op review.Operation) {
				publish(t, p, signed(t, p, op, events.LedgerKey, events.Expired{Version: 1}))
			},
			"published again": func(op review.Operation) {
				s := message(first(op))
				s.After = &op.Head.Seq
				publish(t, p, s)
			},
			"published again unchecked": func(op review.Operation) {
				s := message(first(op))
				s.After = nil
				publish(t, p, s)
			},
			"moved": func(op review.Operation) {
				s := message(healthy.Head.Seq)
				s.Subject, s.After = op.Address.Subject(), &op.Head.Seq
				publish(t, p, s)
			},
			"missing link": func(op review.Operation) {
				if err := p.Erase(t.Context(), []uint64{first(op)}); err != nil {
					t.Fatal(err)
				}
			},
		}
		for id, fault := range faults {
			p.Propose(Reviewed, id)
			fault(p.Do(id, claim("ann")))
		}
		fresh := p.Another()
		for id := range faults {
			_, historyErr := fresh.History(t.Context(), p.Address(id))
			_, _, voteErr := fresh.Update(t.Context(), p.Address(id), Vote("bob", true))
			if fresh.Get(id).Status != events.StatusQuarantined || !errors.Is(historyErr, events.ErrCorrupt) || voteErr == nil {
				t.Errorf("%s: status %s, history %v, vote %v", id, fresh.Get(id).Status, historyErr, voteErr)
			}
		}
		if n := fresh.Metric("countersign_quarantined_operations"); int(n) != len(faults) {
			t.Errorf("%v operations are counted as quarantined", n)
		}
		fresh.Do("healthy", Vote("ann", true))
		for id := range faults {
			fresh.Do(id, func(op review.Operation, now time.Time) (events.Event, error) {
				return op.Close(events.Closed{By: "ops"}, now)
			})
			if !p.Get(id).Closed {
				t.Errorf("%s was not closed", id)
			}
		}
	})
}

func TestALostLastEventDoesNotRewindAnOperation(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	p.Propose(Reviewed, "a")
	rejected := p.Do("a", Vote("ann", false))
	if err := p.Erase(t.Context(), []uint64{rejected.Head.Seq}); err != nil {
		t.Fatal(err)
	}
	if status := p.Get("a").Status; status != events.StatusQuarantined {
		t.Errorf("the rejection is gone and the status is %s", status)
	}
	page := store.Page{Rows: []projections.Row{{Address: rejected.Address, Seq: rejected.Head.Seq}}}
	if status := Must(p.LoadPage(t.Context(), page))(t)[0].Status; status != events.StatusQuarantined {
		t.Errorf("a list shows it as %s", status)
	}
}

func TestANewerFormatIsLeftForANewerProcess(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	op := p.Propose(Reviewed, "a")
	s := signed(t, p, op, events.ReviewKey, events.Claimed{})
	s.Data = bytes.Replace(s.Data, []byte(`"format":1`), []byte(`"format":2`), 1)
	s.Signature = p.Store.Options().Keys.Signer(events.ReviewKey).Sign(s.Data)
	seq := publish(t, p, s)
	brokertest.Eventually(t, "it is followed", func() bool { return p.Position() == seq })
	row, _ := p.Row(op.Address)
	if _, err := p.Load(t.Context(), op.Address); !errors.Is(err, events.ErrNewerFormat) || row.Standing.Status != events.StatusPending {
		t.Errorf("error %v, row %+v", err, row)
	}
	if _, err := p.LoadPage(t.Context(), store.Page{Rows: []projections.Row{row}}); !errors.Is(err, events.ErrNewerFormat) {
		t.Errorf("a list gave error %v", err)
	}
}

func TestOnlyAPageThatHasCaughtUpIsLoadedFromTheCache(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	proposed := p.Propose(Reviewed, "a")
	// This process follows nothing, so its cache stays behind.
	o := p.Store.Options()
	o.Registry = nil
	behind := Must(Must(store.New(o))(t).Tenant(t.Context(), Scope.Tenant))(t)
	Must(behind.Load(t.Context(), proposed.Address))(t)
	load := func(seq uint64, lagging bool) events.Status {
		page := store.Page{Rows: []projections.Row{{Address: proposed.Address, Seq: seq}}, Lagging: lagging}
		return Must(behind.LoadPage(t.Context(), page))(t)[0].Status
	}
	approved := p.Do("a", Vote("ann", true))
	if status := load(proposed.Head.Seq, true); status != events.StatusApproved {
		t.Errorf("a lagging page shows it as %s", status)
	}
	canceled := p.Do("a", func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Cancel(events.Act{Version: 1, By: "agent"}, now)
	})
	if load(approved.Head.Seq, false) != events.StatusApproved || load(canceled.Head.Seq, false) != events.StatusCanceled {
		t.Error("the cache is used for a row at another event, or not for one at its own")
	}
}

func TestAPurgedOperationLoadsFromItsMarker(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p := Start(t, conn, replicas)
		address := p.Propose(Reviewed, "a").Address
		p.Do("a", func(op review.Operation, now time.Time) (events.Event, error) {
			return op.Delete(events.Tombstoned{By: "ops", Erasure: true}, now)
		})
		links := Must(p.Links(t.Context(), address))(t)
		p.Do("a", func(op review.Operation, now time.Time) (events.Event, error) {
			return op.Mark("ops", links, events.Recovery{}, now)
		})
		for range 2 {
			if err := p.Erase(t.Context(), []uint64{links[0].Seq, links[1].Seq}); err != nil {
				t.Fatal(err)
			}
		}
		fresh := p.Another()
		if op := fresh.Get("a"); op.Purge == nil || !slices.Equal(op.Purge.Erased, links) {
			t.Errorf("loaded %+v", op)
		}
		junk := publish(t, p, events.Stored{Subject: address.Subject(), Data: []byte("junk")})
		if left := Must(p.Links(t.Context(), address))(t); len(left) != 1 || left[0].Seq != junk {
			t.Errorf("a second purge would erase %v, want only the junk at %d", left, junk)
		}
		if err := p.Erase(t.Context(), []uint64{1}); err == nil {
			t.Error("a control event was erased")
		}
	})
}

func TestRunRefusesAStreamThatCanDropHistory(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	options := p.Store.Options()
	options.Registry = nil
	leaky := stream.Stream{Conn: options.Conn, Name: eventlog.StreamPrefix + "leaky"}
	if err := leaky.Ensure(t.Context(), jetstream.StreamConfig{MaxAge: time.Hour}); err != nil {
		t.Fatal(err)
	}
	if err := Must(store.New(options))(t).Run(t.Context()); !errors.Is(err, eventlog.ErrUnsafe) {
		t.Errorf("got %v", err)
	}
}
