package mcp_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/test/process"
)

func TestTypeScriptClientRepeatsACallAndCausesOneEffect(t *testing.T) {
	node := process.Program(t, "node")
	_, missing := os.Stat("client/node_modules")
	process.Need(t, "`npm ci` in test/mcp/client", missing)
	s := start(t)
	agent := process.Start(t, "client", node, append([]string{"refund.js"}, s.command("mcp", "--as", "agent").Args...)...)
	process.Eventually(t, "the refund is pending", func() bool {
		return strings.Contains(agent.String(), "pending refund/order-1042") || strings.Contains(agent.String(), "Error")
	})
	if _, err := s.Client("ann").Approve(t.Context(), "refund/order-1042", 1, ""); err != nil {
		t.Fatal(err)
	}
	if err := agent.Wait(); err != nil || s.payments.Count() != 1 {
		t.Fatalf("the client ended with %v after %d refunds", err, s.payments.Count())
	}
}

func TestActionReachesTheTargetByteForByte(t *testing.T) {
	s := start(t)
	const action = `{"order":"7","amount":10.10,"account":18446744073709551615,"e":1E+2,"memo":"\u00e9é\/"}`
	s.model("agent").hears("refund", `{"action":`+action+`,"note":"paid twice"}`, "DONE", `"verified":true`)
	op := must(s.Client("agent").Get(t.Context(), "refund/order-7"))
	if sent, _ := s.payments.Refund(string(op.EffectID)); string(sent) != action || string(op.Presentation) != `{"note":"paid twice"}` {
		t.Errorf("the target got %s, and reviewers %s", sent, op.Presentation)
	}
}

func TestResultsSayWhatToDo(t *testing.T) {
	s := start(t)
	m, ann := s.model("agent"), s.Client("ann")
	m.hears("refund", `{"action":{"order":"brief","amount":1}}`, "PENDING")

	const asked, edited = `{"action":{"order":"1","amount":9000}}`, `{"order":"1","amount":9007199254740993}`
	m.hears("refund", asked, "PENDING", "0 of 1", `"id":"refund/order-1"`)
	m.hears("await", `{"id":"refund/order-1","timeout_seconds":0.1}`, "PENDING")
	must(client.Call(t.Context(), ann, api.Edit, api.EditRequest{
		ActRequest: api.ActRequest{Ref: api.Ref{ID: "refund/order-1"}, Version: 1}, Action: []byte(edited),
	}))
	m.hears("status", `{"id":"refund/order-1"}`, "ann edited", edited)
	m.hears("refund", asked, "ann edited", edited)
	must(s.Client("bob").Reject(t.Context(), "refund/order-1", 2, "too much"))
	m.hears("await", `{"id":"refund/order-1"}`, "REJECTED", `"too much"`, `"next":"stop"`)
	m.hears("refund", `{"action":{"order":"1","amount":5}}`, "REFUSED", `"conflict"`, "REJECTED")

	m.hears("invoice", `{"id":"invoice/1","action":{}}`, "UNKNOWN", "Do not retry")
	m.hears("invoice", `{"id":"invoice/1","action":{}}`, "UNKNOWN")
	if op := must(s.Client("ops").Get(t.Context(), "invoice/1")); op.Attempts != 1 {
		t.Errorf("the invoice was tried %d times", op.Attempts)
	}
	m.hears("await", `{"id":"refund/order-brief"}`, "EXPIRED")
	m.hears("refund", `{"action":{"order":"barred","amount":1}}`, "REFUSED", `"denied"`, "Do not work around")
	if s.payments.Count() != 0 {
		t.Error("a refund was made")
	}
}

func TestBadArgumentsAreNamedAndStoreNothing(t *testing.T) {
	s := start(t)
	m := s.model("agent", "--wait=2s")
	m.hears("refund", `{"order":"1","amount":1}`, "REFUSED", `"order"`)
	m.hears("refund", `{}`, "REFUSED", "action")
	m.hears("refund", `{"action":{"order":1,"amount":1}}`, "REFUSED", "schema")
	m.hears("refund", `{"action":{"order":"1","amount":1,"amount":2}}`, "REFUSED", "amount")
	m.hears("invoice", `{"action":{}}`, "REFUSED", "id")
	m.hears("await", `{"id":"x","timeout_seconds":-1}`, "REFUSED", "timeout_seconds")
	m.hears("status", `{"id":"x"}`, "REFUSED", "not_found")
	if text := m.hears("invoice", `{"id":"a","action":{"password":"hunter2"}}`, "restricted_content"); strings.Contains(text, "hunter2") {
		t.Error("the refusal repeats the password")
	}
	if page := must(client.Call(t.Context(), s.Client("ops"), api.List, api.ListRequest{})); len(page.Operations) != 0 {
		t.Errorf("stored %v", page.Operations)
	}
	s.Stop()
	m.hears("refund", `{"action":{"order":"1","amount":1}}`, "NO ANSWER", "same arguments")
}

func TestToolsFollowRolesAndPolicy(t *testing.T) {
	s := start(t)
	expect := func(m model, want ...string) {
		t.Helper()
		if got := m.tools(); !slices.Equal(got, want) {
			t.Errorf("the tools are %v, want %v", got, want)
		}
	}
	expect(s.model("ann"), "await", "status")
	m := s.model("agent")
	expect(m, "await", "invoice", "refund", "status", "status_action")

	s.WriteConfig(strings.NewReplacer("mcp_caller_ids: true, ", "", "mail:    {", "mail: {mcp_caller_ids: true, ").Replace(s.text))
	if out, err := s.command("apply", "--config", s.Config, "--as", "ops").CombinedOutput(); err != nil {
		t.Fatalf("apply: %v: %s", err, out)
	}
	process.Eventually(t, "the tools change", func() bool { return slices.Contains(m.tools(), "mail") })
	expect(m, "await", "mail", "refund", "status", "status_action")
}

func TestToolSchemaKeepsItsReferences(t *testing.T) {
	m := start(t).model("agent")
	tools := must(m.ListTools(t.Context(), nil)).Tools
	compiler := jsonschema.NewCompiler()
	document := must(jsonschema.UnmarshalJSON(bytes.NewReader(must(json.Marshal(tools[slices.Index(m.tools(), "refund")].InputSchema)))))
	if err := compiler.AddResource("tool:///refund", document); err != nil {
		t.Fatal(err)
	}
	schema := must(compiler.Compile("tool:///refund"))
	for arguments, valid := range map[string]bool{`{"action":{"order":"1","amount":1}}`: true, `{"action":{"order":1,"amount":1}}`: false} {
		if err := schema.Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(arguments)))); (err == nil) != valid {
			t.Errorf("%s: %v", arguments, err)
		}
	}
}

func TestProposalsCarryTheRunAndThread(t *testing.T) {
	s := start(t)
	s.model("agent", "--run=r1", "--thread=t1").hears("status_action", `{"action":{"n":1}}`, "PENDING")
	if c := must(s.Client("agent").Get(t.Context(), "status/1")).Correlation; c.Run != "r1" || c.Thread != "t1" {
		t.Errorf("the correlation is %+v", c)
	}
}
