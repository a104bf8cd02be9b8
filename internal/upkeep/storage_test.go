package upkeep_test

import (
	"fmt"
	"strings"
	"sync"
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
	answer := sync.OnceFunc(func() { close(stall) })
	defer answer()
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
	// A reading may count a proposal twice, so one refusal does not yet mean that the store is full.
	stored, size := 0, 200_000
	eventually(t, "the store is full", func() bool {
		switch err := fill(fmt.Sprint("ballast-", stored), size); {
		case err == nil && stored < 100:
			stored++
		case api.CodeOf(err) != api.CodeBusy:
			t.Fatalf("after %d large proposals: %v", stored, err)
		case size > 25_000:
			size /= 2
		default:
			out, _ := s.try("doctor")
			return strings.Contains(out, "new work is refused") && s.metric("countersign_storage_low 1")
		}
		return false
	})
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
	answer()
	s.await("in-flight", events.StatusCompleted)
	s.effects(map[string]int{"in-flight": 1, "waiting": 0})
	s.ops("erase", "--subject", "ballast")
	s.await("waiting", events.StatusCompleted)
	s.effects(map[string]int{"waiting": 1})
}
