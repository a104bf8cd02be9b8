package cli_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/test/process"
)

func untilTheCallerDies(r *http.Request) { <-r.Context().Done() }

func TestKillingServeWithTwentyCallsInFlight(t *testing.T) {
	s := newSite(t, untilTheCallerDies)
	agent := s.client("agent")
	for i := range 20 {
		must(agent.Propose(t.Context(), api.ProposeRequest{Kind: "refund", ID: strconv.Itoa(i), Action: []byte(`{"amount":5}`)}))
	}
	process.Eventually(t, "all are in flight", func() bool { return s.bank.Count() == 20 })
	s.server.Kill()
	s.serve()
	agent = s.client("agent")
	for i := range 20 {
		if op := must(agent.Await(t.Context(), strconv.Itoa(i))); op.Status != events.StatusCompleted || !op.Verified {
			t.Errorf("%d: %+v", i, op)
		}
	}
	s.effects(20)
}

func TestKillingACompensationMidCall(t *testing.T) {
	var calls atomic.Int32
	s := newSite(t, func(r *http.Request) {
		if calls.Add(1) > 1 {
			untilTheCallerDies(r)
		}
	})
	s.sh(`countersign propose refund --id r --action '{"amount":5}' --as agent && countersign await r --as agent`, 0, "verified")
	s.sh(`countersign compensate r --as ops`, 0, "compensate/r")
	process.Eventually(t, "the compensation is in flight", func() bool { return s.bank.Count() == 2 })
	s.server.Kill()
	s.serve()
	s.sh(`countersign compensate r --as ops && countersign await compensate/r --timeout 1m --as ops`, 0, "verified")
	s.effects(2)
}

// mark puts the marker in the id, action, presentation, subjects, reasons and result of two operations.
func (s *site) mark(marker string) (ids []string) {
	ctx, agent, reviewer := s.t.Context(), s.client("agent"), s.client("reviewer1")
	action := func(n int) []byte {
		return fmt.Appendf(nil, `{"amount":%d,"m":%q,"pad":%q}`, 5000+n, marker, strings.Repeat("x", 100<<10))
	}
	request := api.ProposeRequest{Kind: "refund", ID: "review/" + marker, Action: action(0), Subjects: []string{marker}}
	request.Presentation = fmt.Appendf(nil, "%q", marker)
	must(agent.Propose(ctx, request))
	for v := 1; v <= 40; v++ { // So many events make the erasure slow enough to interrupt.
		must(client.Call(ctx, reviewer, api.Edit, api.EditRequest{ActRequest: api.ActRequest{Ref: api.Ref{ID: request.ID}, Version: v, Reason: marker}, Action: action(v)}))
	}
	must(reviewer.Reject(ctx, request.ID, 41, marker))
	s.sh(strings.ReplaceAll(`export COUNTERSIGN_NONCE=0123456789abcdef COUNTERSIGN_AS=agent
		countersign begin deploy --id run/@ --subject @ --action '{"m":"@"}' && countersign finish run/@ --outcome succeeded --fields '{"m":"@"}' && countersign await run/@`,
		"@", marker), 0, "")
	return []string{request.ID, "run/" + marker}
}

func TestAPurgeLeavesNoTrace(t *testing.T) {
	const marker = "zebra-quartz-4417"
	for _, interrupted := range []bool{false, true} {
		t.Run(fmt.Sprint("interrupted=", interrupted), func(t *testing.T) {
			s := newSite(t, nil)
			ids := s.mark(marker)
			s.sh(`countersign propose refund --id bystander --action '{"amount":4200}' --as agent`, 0, "pending")
			s.sh("countersign erase --subject "+marker+" --as ops", 0, "2 operations")
			if interrupted {
				ops := s.client("ops")
				purge := s.start("purge", ids[0], "--as", "ops")
				process.Eventually(t, "the marker is stored", func() bool {
					_, err := client.Call(t.Context(), ops, api.Hold, api.HoldRequest{ReasonRequest: api.ReasonRequest{Ref: api.Ref{ID: ids[0]}}, Lift: true})
					return api.CodeOf(err) == api.CodeNotFound
				})
				s.server.Kill()
				purge.Kill()
				if len(s.holding(`"m":"`+marker+`","pad"`)) == 0 {
					t.Fatal("the purge had finished before the kill")
				}
				s.serve()
				process.Eventually(t, "the purge is finished unasked", func() bool { return len(s.holding(`"m":"`+marker+`","pad"`)) == 0 })
			}
			for _, id := range ids {
				s.sh("countersign purge "+id+" --wait 1m --as ops --json", 0, `"purged":true`)
			}
			if files := s.holding(marker); len(files) > 0 || strings.Contains(s.server.String(), marker) {
				t.Errorf("the marker is still in %v, or in the process's log", files)
			}
			s.server.Kill()
			s.serve()
			s.sh("countersign get bystander --as agent", 0, "pending")
			s.sh("countersign propose refund --id "+ids[0]+` --action '{"amount":1}' --as agent`, 1, "conflict")
		})
	}
}
