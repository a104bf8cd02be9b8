package service_test

import (
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
)

func TestARunAuditSettlesOnlyWhatTheJournalAndTheTargetBothShow(t *testing.T) {
	w := start(t, setup{lifecycle: "run_audit: true"})
	refused(w, api.CodeInvalid, "agent", api.Begin, beginning("deploy", "no run", 0))
	cases := map[string]struct {
		numbers []int
		markIn  string
		sealer  string
		count   int
		unpaid  bool
		reason  string
	}{
		"by harness":    {numbers: []int{1}, sealer: "agent", count: 1, reason: "found"},
		"by supervisor": {numbers: []int{1, 1}, sealer: "ann", reason: "found"},
		"unsealed":      {numbers: []int{1}, reason: ledger.ReasonRunUnsealed},
		"gap":           {numbers: []int{2}, sealer: "ops", reason: ledger.ReasonRunHasGaps},
		"cut tail":      {numbers: []int{1}, sealer: "ops", count: 2, reason: ledger.ReasonRunHasGaps},
		"another run":   {numbers: []int{1}, markIn: " 2", sealer: "ops", reason: ledger.ReasonMarkerMissing},
		"two markers":   {numbers: []int{2, 1}, sealer: "ops", reason: ledger.ReasonMarkerRepeated},
		"marker alone":  {numbers: []int{1}, sealer: "ops", unpaid: true, reason: "not_found"},
	}
	for run, c := range cases {
		request := beginning("deploy", run, 2*time.Second)
		request.Correlation.Run = run
		step := do(w, "agent", api.Begin, request)
		for _, n := range c.numbers {
			do(w, "agent", api.Mark, api.MarkRequest{Run: run + c.markIn, Supervisor: "ann", RunMarker: events.RunMarker{Number: n, EffectID: step.EffectID, Attempt: 1}})
		}
		if !c.unpaid {
			must(w.pay(w.ctx, client.Attempt{Action: step.Action, EffectID: step.EffectID}))
		}
		if c.sealer != "" {
			do(w, c.sealer, api.Seal, api.SealRequest{Run: run, Harness: "agent", Count: c.count})
		}
	}
	for run, c := range cases {
		var op api.Operation
		w.eventually(run+" has the verdict "+c.reason, func() bool {
			op = do(w, "ops", api.Get, ref(run))
			return op.Verdict.Reason == c.reason
		})
		equal(t, run+" is completed", op.Status == events.StatusCompleted, c.reason == "found")
	}
	other := events.RunMarker{Number: 1, EffectID: events.Sum(nil), Attempt: 1}
	refused(w, "conflict", "agent", api.Mark, api.MarkRequest{Run: "unsealed", RunMarker: other})
	refused(w, "run_sealed", "agent", api.Mark, api.MarkRequest{Run: "gap", RunMarker: other})
	refused(w, api.CodeForbidden, "runner", api.Seal, api.SealRequest{Run: "unsealed", Harness: "agent"})
	do(w, "ops", api.Seal, api.SealRequest{Run: "unsealed", Harness: "agent"})
	equal(t, "a second seal mends a cut tail", do(w, "ops", api.Seal, api.SealRequest{Run: "cut tail", Harness: "agent", Count: 1}).Gapless, false)
	equal(t, "verified once sealed", w.settles("unsealed", events.StatusCompleted).Verified, true)
}
