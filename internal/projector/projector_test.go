package projector_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	cloudevent "github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/internal/projector"
	"countersign.example/countersign/internal/store"
	. "countersign.example/countersign/internal/store/storetest" //nolint:revive,staticcheck // The fixture is this test's vocabulary.
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

func project(p *Process) (stop func()) {
	return p.Run(projector.New(projector.Options{Store: p.Store}).Run)
}

func each(n int, do func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { do(i) })
	}
	group.Wait()
}

func caughtUp(t *testing.T, p *Process) {
	t.Helper()
	end := Must(p.Log().LastSeq(t.Context()))(t)
	brokertest.Eventually(t, "the bucket reflects the log", func() bool {
		checkpoint, _ := p.Bucket().Checkpoint(t.Context())
		return checkpoint.Seq == end
	})
}

// content reads the bucket from its leader. A KV watcher could be served by a replica
// halfway through a batch, or wait for ever for a delete marker that has expired.
func content(t *testing.T, p *Process) map[string]string {
	t.Helper()
	caughtUp(t, p)
	name, all := index.BucketPrefix+Scope.Tenant, map[string]string{}
	bucket := stream.Stream{Conn: p.Store.Options().Conn, Name: "KV_" + name}
	err := bucket.Scan(t.Context(), ">", 0, func(m stream.Message) bool {
		if m.Header.Get("KV-Operation") == "" {
			all[strings.TrimPrefix(m.Subject, "$KV."+name+".")] = string(m.Data)
		}
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func list(t *testing.T, p *Process, q store.ListQuery) (handles []string) {
	t.Helper()
	for q.Project = Scope.Project; ; {
		page := Must(p.List(t.Context(), q))(t)
		if page.Lagging || (q.Limit != 0 && len(page.Rows) > q.Limit) {
			t.Fatalf("page %+v", page)
		}
		for _, row := range page.Rows {
			handles = append(handles, row.Address.Handle)
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			return handles
		}
	}
}

func TestADeletedBucketIsRebuiltToTheSameContent(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p := Start(t, conn, replicas)
		project(p)
		project(p.Another())
		const n = 600 // With their references, more than one batch.
		each(n, func(i int) { p.Propose(Reviewed, fmt.Sprint(i), fmt.Sprint("ref", i%3)) })
		caughtUp(t, p)
		each(n/2, func(i int) { p.Do(fmt.Sprint(i), Vote("ann", false)) })
		before := content(t, p)
		if len(before) != 2*n+1 || strings.Contains(fmt.Sprint(before), "content-marker") {
			t.Fatalf("the bucket has %d keys, or holds content", len(before))
		}
		js := Must(jetstream.New(conn))(t)
		drop := func() {
			if err := js.DeleteKeyValue(t.Context(), index.BucketPrefix+Scope.Tenant); err != nil {
				t.Fatal(err)
			}
		}
		drop()
		if after := content(t, p); !maps.Equal(before, after) {
			t.Errorf("the rebuilt bucket differs, with %d keys", len(after))
		}
		drop()
		each(n/2, func(i int) { p.Do(fmt.Sprint(n/2+i), Vote("ann", i%2 == 0)) })
		caughtUp(t, p)
		rejected, found := list(t, p, store.ListQuery{Status: events.StatusRejected}), Must(p.Find(t.Context(), Scope.Project, "ref1"))(t)
		if len(rejected) != n*3/4 || len(found) != n/3 {
			t.Errorf("%d rejected and %d found", len(rejected), len(found))
		}
	})
}

func TestListsArePagedOldestFirstAndSeeEarlierWrites(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	reader := p.Another()
	project(p)
	var all, pending, rejected []string
	for i := range 25 {
		handle := p.Propose(Reviewed, fmt.Sprint(i)).Address.Handle
		if all = append(all, handle); i%3 == 0 {
			p.Do(fmt.Sprint(i), Vote("ann", false))
			rejected = append(rejected, handle)
		} else {
			pending = append(pending, handle)
		}
	}
	for status, want := range map[events.Status][]string{"": all, events.StatusPending: pending, events.StatusRejected: rejected, events.StatusExpired: nil} {
		if got := list(t, reader, store.ListQuery{Status: status, Limit: 4}); !slices.Equal(got, want) {
			t.Errorf("status %q: got %v, want %v", status, got, want)
		}
	}
	finished := func(s events.Standing) bool { return s.Status == events.StatusRejected }
	if got := list(t, reader, store.ListQuery{Match: finished, Limit: 2}); !slices.Equal(got, rejected) {
		t.Errorf("filtered: %v", got)
	}
	if _, err := p.List(t.Context(), store.ListQuery{Project: Scope.Project, Cursor: "nonsense"}); !errors.Is(err, store.ErrBadCursor) {
		t.Errorf("a bad cursor: %v", err)
	}
}

func TestWithoutAProjectorReadersAreToldOfTheLag(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	p.Propose(Reviewed, "a", "ref")
	if got := list(t, p, store.ListQuery{Status: events.StatusPending}); len(got) != 1 {
		t.Errorf("open rows need no projector, but got %v", got)
	}
	_, err := p.Find(t.Context(), Scope.Project, "ref")
	if page := Must(p.List(t.Context(), store.ListQuery{Project: Scope.Project}))(t); !errors.Is(err, store.ErrLagging) || !page.Lagging {
		t.Errorf("find gave %v, and the page is %+v", err, page)
	}
}

func TestAProcessStartsFromTheBucketAndTheLogsEnd(t *testing.T) {
	t.Parallel()
	brokertest.EachSize(t, func(t *testing.T, conn *nats.Conn, replicas int) {
		p := Start(t, conn, replicas)
		stop := project(p)
		each(100, func(i int) { p.Propose(Reviewed, fmt.Sprint(i)) })
		caughtUp(t, p)
		p.Do("0", Vote("ann", false))
		caughtUp(t, p)
		stop()
		p.Do("1", Vote("ann", false))
		p.Do("2", Vote("ann", true))
		fresh := p.Another()
		rows := func(p *Process) (rows []string) {
			p.EachOpen(func(row projections.Row) bool {
				rows = append(rows, fmt.Sprint(row))
				return true
			})
			return rows
		}
		const control, tail = 3, 2
		if got, checks := rows(fresh), fresh.Metric("countersign_signature_checks_total"); len(got) != 98 || !slices.Equal(got, rows(p)) || checks != control+tail {
			t.Errorf("%d rows after %v signature checks", len(got), checks)
		}
	})
}

func TestAPurgeThatOutranTheProjectorLeavesNoOpenRow(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	stop := project(p)
	address := p.Propose(Reviewed, "a").Address
	caughtUp(t, p)
	stop()
	p.Do("a", func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Delete(events.Tombstoned{By: "ops", Erasure: true}, now)
	})
	links := Must(p.Links(t.Context(), address))(t)
	p.Do("a", func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Mark("ops", links, events.Recovery{}, now)
	})
	if err := p.Erase(t.Context(), []uint64{links[0].Seq, links[1].Seq}); err != nil {
		t.Fatal(err)
	}
	project(p.Another())
	if keys := content(t, p); len(keys) != 2 || keys["done.billing.tombstoned."+address.Handle] == "" {
		t.Errorf("the bucket holds %v", keys)
	}
}

func TestABucketAheadOfItsLogIsNotBelieved(t *testing.T) {
	t.Parallel()
	p := Start(t, brokertest.Start(t), 1)
	p.Propose(Reviewed, "a")
	ghost := projections.Write{Key: "open.billing.ghost", Value: []byte(`{"seq":900,"status":"pending","timer_at":1}`)}
	Must(p.Bucket().Commit(t.Context(), index.Checkpoint{}, 1000, []projections.Write{ghost}))(t)
	fresh := p.Another()
	project(fresh)
	if keys, rows := content(t, p), list(t, fresh, store.ListQuery{}); len(keys) != 2 || !slices.Equal(rows, []string{p.Address("a").Handle}) {
		t.Errorf("keys %v, rows %v", keys, rows)
	}
}

func TestEveryTransitionIsAnnouncedWithoutContent(t *testing.T) {
	t.Parallel()
	conn := brokertest.Start(t)
	p := Start(t, conn, 1)
	notices := Must(conn.SubscribeSync(projections.NoticeRoot + ".>"))(t)
	project(p)
	handle := p.Propose(Reviewed, "content-marker").Address.Handle
	p.Do("content-marker", Vote("ann", false))
	for _, want := range []struct{ name, status string }{{"proposed", "pending"}, {"rejected", "rejected"}} {
		m := Must(notices.NextMsgWithContext(t.Context()))(t)
		var notice cloudevent.Event
		var standing events.Standing
		if err := errors.Join(notice.UnmarshalJSON(m.Data), notice.Validate(), notice.DataAs(&standing)); err != nil {
			t.Fatal(err)
		}
		if m.Subject != "countersign.notice.acme.billing."+want.name || notice.Type() != "countersign."+want.name ||
			notice.Subject() != handle || string(standing.Status) != want.status || bytes.Contains(m.Data, []byte("content-marker")) {
			t.Errorf("%s: %s", m.Subject, m.Data)
		}
	}
}
