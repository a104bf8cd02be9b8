package service_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/sensitive"
)

func TestDeleteHoldAndPurge(t *testing.T) {
	w := start(t, setup{})
	w.propose("charge", "c", 1)
	hold := api.HoldRequest{ReasonRequest: why("c")}
	do(w, "ops", api.Hold, hold)
	refused(w, "legal_hold", "ops", api.Delete, why("c"))
	hold.Lift = true
	do(w, "ops", api.Hold, hold)
	refused(w, "not_tombstoned", "ops", api.Purge, ref("c"))
	do(w, "ops", api.Delete, why("c"))
	do(w, "ops", api.Delete, why("c"))
	refused(w, "retained", "ops", api.Purge, ref("c"))
	refused(w, api.CodeNotFound, "ops", api.Get, ref("c"))
	refused(w, api.CodeNotFound, "ann", api.Approve, act("c", 1))
	equal(t, "listed", len(w.listAll("ops", api.ListRequest{})), 0)
	equal(t, "the auditor's export", w.types("c"), "proposed held hold-lifted tombstoned")

	w.propose("flash", "f", 1)
	do(w, "ops", api.Delete, why("f"))
	w.eventually("retention ends", func() bool {
		removal, _ := client.Call(w.ctx, w.as("ops"), api.Purge, ref("f"))
		return removal.Purged
	})
	refused(w, api.CodeNotFound, "audit", api.Export, api.HistoryRequest{Ref: ref("f")})
	refused(w, api.CodeConflict, "agent", api.Propose, proposal("flash", "f", 1))
	w.effects(0)
}

func TestErasureCascadesAndStopsAtHolds(t *testing.T) {
	w := start(t, setup{lifecycle: "lifecycle: {erase: purge}"})
	var ran api.Operation
	for i := range 18 {
		request := proposal("refund", strconv.Itoa(i), 4200-4195*(i/17))
		request.Subjects, request.Source = []string{"customer-1"}, events.SourceReceipt{ID: "case-" + strconv.Itoa(i), Digest: events.Sum(nil)}
		ran = do(w, "agent", api.Propose, request)
	}
	w.settles(ran.ID, events.StatusCompleted)
	w.propose("refund", "unrelated", 4200)
	do(w, "ops", api.Hold, api.HoldRequest{ReasonRequest: why("0")})
	do(w, "ops", api.HoldSource, api.HoldSourceRequest{Origin: api.Origin{Source: "case-1"}})
	refused(w, "legal_hold", "ops", api.Erase, api.EraseRequest{Origin: api.Origin{Source: "case-1"}})
	refused(w, api.CodeForbidden, "audit", api.Erase, api.EraseRequest{Origin: api.Origin{Source: "case-2"}})

	for _, dryRun := range []bool{true, false} {
		found, held := 0, 0
		for request := (api.EraseRequest{Origin: api.Origin{Subject: "customer-1"}, DryRun: dryRun}); found == 0 || request.Cursor != ""; {
			page := do(w, "ops", api.Erase, request)
			for _, item := range page.Items {
				if found++; item.Error != nil && item.Error.Code == "legal_hold" {
					held++
				}
			}
			request.Cursor = page.Cursor
		}
		left := map[bool]int{true: 19, false: 3}[dryRun]
		equal(t, "found, held and left", fmt.Sprint(found, held, len(w.listAll("ops", api.ListRequest{}))), fmt.Sprint(18, 2, left))
	}
	equal(t, "a purged effect", do(w, "ops", api.Lookup, api.LookupRequest{EffectID: ran.EffectID}).Answer, events.Unknown)
	equal(t, "a purged proposal", do(w, "ops", api.Lookup, api.LookupRequest{ID: "2"}).Answer, events.Absent)
}

func TestTheLifecycleRuleHidesAndPurgesOnSchedule(t *testing.T) {
	w := start(t, setup{lifecycle: "lifecycle: {erase: purge, deny_export: true}"})
	do(w, "ops", api.HoldSource, api.HoldSourceRequest{Origin: api.Origin{Subject: "sued"}})
	do(w, "agent", api.Propose, api.ProposeRequest{Kind: "flash", ID: "held", Action: amount(1), Subjects: []string{"sued"}})
	w.eventually("its expiry is recorded", func() bool {
		return do(w, "ops", api.Hold, api.HoldRequest{ReasonRequest: why("held"), Lift: true}).Status == events.StatusExpired
	})
	w.propose("flash", "lapses", 1)
	w.propose("charge", "stays", 1)
	refused(w, "export_denied", "audit", api.Export, api.HistoryRequest{Ref: ref("stays")})
	w.eventually("it is purged", func() bool {
		// Lifting a hold that is not there changes nothing, and finds anything but a purged operation.
		_, err := client.Call(w.ctx, w.as("ops"), api.Hold, api.HoldRequest{ReasonRequest: why("lapses"), Lift: true})
		return api.CodeOf(err) == api.CodeNotFound
	})
	equal(t, "held", do(w, "ops", api.Hold, api.HoldRequest{ReasonRequest: why("held")}).Status, events.StatusExpired)
	equal(t, "listed", fmt.Sprint(w.listAll("ops", api.ListRequest{})), "[stays]")
}

func TestASensitiveViewIsRecordedBeforeItIsRead(t *testing.T) {
	var w *world
	var reads, revisionAtRead atomic.Int64
	w = start(t, setup{host: func(o *host.Options) {
		o.Source = sensitive.Func(func(ctx context.Context, r sensitive.Request) (jsontext.Value, error) {
			op, err := w.as("ops").Get(ctx, r.ID)
			reads.Add(1)
			revisionAtRead.Store(int64(op.Revision))
			return []byte(`{"card":"4242"}`), err
		})
	}})
	view := func(id string) api.ViewRequest { return api.ViewRequest{Ref: ref(id), Purpose: "fraud check"} }
	w.propose("refund", "r", 4200)
	w.propose("refund", "unpinned", 2000000)
	w.propose("charge", "off", 1)
	refused(w, api.CodeNotFound, "ops", api.View, view("r"))
	refused(w, api.CodeNotFound, "ann", api.View, view("off"))
	refused(w, api.CodeNotFound, "ann", api.View, view("unpinned"))
	equal(t, "reads of the source", reads.Load(), 0)

	got := do(w, "ann", api.View, view("r"))
	op := do(w, "ops", api.Get, ref("r"))
	equal(t, "content", string(got.Content), `{"card":"4242"}`)
	equal(t, "the access was stored first", revisionAtRead.Load(), 2)
	equal(t, "expiry", got.ExpiresAt.Sub(op.UpdatedAt), 5*time.Minute)
	equal(t, "status and history", fmt.Sprint(op.Status, " ", w.types("r")), "pending proposed viewed")
}
