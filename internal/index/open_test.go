package index_test

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/projections"
)

func row(operation int, seq uint64, status events.Status) projections.Row {
	r := projections.Row{
		Address:  events.Address{Scope: events.Scope{Tenant: "acme", Project: "p"}, Handle: fmt.Sprintf("%032d", operation)},
		Seq:      seq,
		Standing: events.Standing{Status: status, Kind: "refund", Voters: []string{"ann", "bob"}, CreatedMicro: int64(1 + operation/3)},
	}
	if status != events.StatusRejected {
		r.Standing.TimerAt = 1
	}
	return r
}

func TestLateAndEarlyWritersNeverLeaveAStaleRow(t *testing.T) {
	statuses := rapid.SampledFrom([]events.Status{events.StatusPending, events.StatusApproved, events.StatusRejected})
	rapid.Check(t, func(t *rapid.T) {
		open, model := index.NewOpen("acme"), map[string]projections.Row{}
		var log []projections.Row
		var puts []func()
		follow := func() { open.Follow(log[open.Position()]); open.Advance(open.Position()) }
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				r, since := row(rapid.IntRange(0, 3).Draw(t, "operation"), uint64(len(log))+1, statuses.Draw(t, "status")), open.Position()
				log, puts, model[r.Address.Handle] = append(log, r), append(puts, func() { open.Put(r, since) }), r
			},
			"put": func(t *rapid.T) {
				if len(puts) > 0 {
					rapid.SampledFrom(puts).Draw(t, "writer")()
				}
			},
			"follow": func(*rapid.T) {
				if open.Position() < uint64(len(log)) {
					follow()
				}
			},
		})
		for open.Position() < uint64(len(log)) {
			follow()
		}
		maps.DeleteFunc(model, func(_ string, r projections.Row) bool { return !r.Open() })
		want := slices.SortedFunc(maps.Values(model), func(a, b projections.Row) int { return cmp.Compare(a.Address.Handle, b.Address.Handle) })
		var got []projections.Row
		for _, r := range open.Rows(index.Selection{Project: "p"}, index.Key{}) {
			got = append(got, r)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestOpenRowsAreSmallOrderedAndFreed(t *testing.T) {
	heap := func() int {
		runtime.GC()
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc) //nolint:gosec // A test's heap fits.
	}
	const n = 100_000
	open, before := index.NewOpen("acme"), heap()
	for i := range n {
		open.Follow(row(i, open.Position()+1, []events.Status{events.StatusPending, events.StatusApproved}[i%2]))
	}
	full := heap() - before
	t.Logf("%d bytes a row", full/n)
	next := 0
	for _, r := range open.Rows(index.Selection{Project: "p"}, index.Key{}) {
		if r.Address != row(next, 0, "").Address {
			t.Fatalf("row %d is %v", next, r.Address)
		}
		open.Follow(row(next, open.Position()+1, events.StatusRejected))
		next++
	}
	if left := heap() - before; next != n || full/n > 250 || left > full/3 {
		t.Errorf("%d rows took %d bytes each, and %d bytes are left", next, full/n, left)
	}
	runtime.KeepAlive(open)
}

func TestHandlesComeBackAsTheyWereSpelt(t *testing.T) {
	const usual = "0123456789abcdef0123456789abcdef"
	handles := []string{usual, strings.ToUpper(usual), usual[:31] + "g", usual[:30], usual + "00", "junk", strings.Repeat("0", 32)}
	open := index.NewOpen("acme")
	for _, handle := range handles {
		r := projections.Quarantine(events.Address{Scope: row(0, 0, "").Address.Scope, Handle: handle}, open.Position()+1)
		open.Follow(r.Row)
		if got, _ := open.Get(r.Address); !reflect.DeepEqual(got, r.Row) {
			t.Errorf("%s came back as %v", handle, got)
		}
	}
	var listed []string
	var at index.Key
	for range len(handles) + 1 {
		for key, r := range open.Rows(index.Selection{Project: "p"}, at) {
			at, listed = key, append(listed, r.Address.Handle)
			break
		}
	}
	slices.Sort(handles)
	if slices.Sort(listed); !slices.Equal(listed, handles) {
		t.Errorf("pages of one listed %v", listed)
	}
}

func TestDueRowsComeByTheirFirstDeadline(t *testing.T) {
	open := index.NewOpen("acme")
	set := func(operation int, dispatch, verify, timer int64) {
		r := row(operation, open.Position()+1, events.StatusApproved)
		r.Standing.DispatchAt, r.Standing.VerifyAt, r.Standing.TimerAt, r.Standing.DoubtAt = dispatch, verify, timer, 1
		open.Follow(r)
	}
	set(1, 0, 0, 30)
	set(2, 90, 20, 0)
	set(3, 10, 0, 90)
	set(4, 0, 0, 31)
	set(5, 0, 0, 0)
	set(6, 5, 0, 0)
	set(6, 0, 0, 90)
	var got []uint64
	for _, r := range open.Rows(index.Selection{Project: "p", DueBy: 30}, index.Key{}) {
		got = append(got, r.Seq)
	}
	if !slices.Equal(got, []uint64{3, 2, 1}) {
		t.Errorf("got the rows at %v", got)
	}
}
