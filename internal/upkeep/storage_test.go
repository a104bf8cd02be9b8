package upkeep_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
)

func TestLowStorageStopsNewWorkAndKeepsOutcomes(t *testing.T) {
	s := start(t, "tenants:", "storage: {limit: 2MB}\ntenants:", "timeout: 1s", "timeout: 1m")
	agent, stall := s.Client("agent"), make(chan struct{})
	s.stall.Store(&stall)
	s.propose("refund", "in-flight", 5)
	eventually(t, "the call is in flight", func() bool { return must(agent.Get(t.Context(), "in-flight")).Status == events.StatusResuming })
	s.propose("refund", "waiting", 500)
	s.propose("wire", "wire", 5)

	fill := func(id string, size int) error {
		request := proposal("refund", id, 500)
		request.Action, request.Subjects = jsontext.Value(fmt.Sprintf(`{"amount":500,"note":%q}`, strings.Repeat("x", size))), []string{"ballast"}
		_, err := agent.Propose(t.Context(), request)
		return err
	}
	stored := 0
	for size := 200_000; size > 1000; {
		switch err := fill(fmt.Sprint("ballast-", stored), size); {
		case err == nil && stored < 50:
			stored++
		case api.CodeOf(err) == api.CodeBusy:
			size /= 2
		default:
			t.Fatalf("after %d large proposals: %v", stored, err)
		}
	}
	eventually(t, "the metric shows it", func() bool { return s.metric("countersign_storage_low 1") })
	s.refuses("new work is refused", "doctor")
	s.approve("waiting", 1)
	_, err := client.Call(t.Context(), agent, api.Begin, api.BeginRequest{ProposeRequest: api.ProposeRequest{ID: "wire"}, Nonce: strings.Repeat("n", 32)})
	if api.CodeOf(err) != api.CodeBusy {
		t.Errorf("begin on a full store: %v", err)
	}
	s.propose("refund", "waiting", 500) // A repeat needs no room.
	s.ops("principal", "revoke", "bob")
	if op := must(agent.Get(t.Context(), "waiting")); op.Attempts != 0 {
		t.Errorf("an intent was stored on a full store: %+v", op)
	}

	// Even with the limit far below what is stored, the outcome and the way out remain.
	s.WriteConfig(strings.Replace(s.config, "2MB", "1MB", 1))
	eventually(t, "the new limit holds", func() bool { return s.metric("countersign_storage_free_bytes 0") })
	close(stall)
	s.await("in-flight", events.StatusCompleted)
	s.effects(map[string]int{"in-flight": 1, "waiting": 0})
	s.ops("erase", "--subject", "ballast")
	s.await("waiting", events.StatusCompleted)
	s.effects(map[string]int{"waiting": 1})
}
