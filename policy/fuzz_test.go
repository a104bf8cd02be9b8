package policy

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

func FuzzCompileAndJudge(f *testing.F) {
	f.Add([]byte(`{"tiers":{"high":{"quorum":2}},"actions":{"refund":{"id":"r/{action.order}","summary":"{action.amount}","schema":{"type":"object"},`+
		`"rules":[{"when":"action.amount <= 20","then":"allow"},{"then":"review","tier":"high"}]}}}`), []byte(`{"order":"7","amount":42}`))
	f.Fuzz(func(t *testing.T, document, action []byte) {
		var doc Document
		if json.Unmarshal(document, &doc) != nil {
			return
		}
		p, err := Compile(doc)
		if err != nil {
			return
		}
		now := time.Unix(0, 0)
		if j, err := p.Judge("refund", action, "agent", "", false, now); err == nil && (j.Terms.Quorum < 0 || !j.Terms.ExpiresAt.After(now)) {
			t.Fatalf("it gave %+v", j.Terms)
		}
	})
}

func FuzzOtherValuesGiveAnotherID(f *testing.F) {
	f.Add("a-b", "c", "a", "b-c")
	f.Add("%2D", "c", "-", "c")
	p, err := Compile(Document{Actions: map[string]Action{"refund": {ID: "r/{action[0]}-{action[1]}", Rules: []Rule{{Then: Allow}}}}})
	if err != nil {
		f.Fatal(err)
	}
	derive := func(values ...string) string {
		action, _ := json.Marshal(values)
		id, _ := p.DeriveID("refund", action)
		return id
	}
	if derive("a", "b") != "r/a-b" {
		f.Fatal("the template derives no id")
	}
	f.Fuzz(func(t *testing.T, a, b, c, d string) {
		if id := derive(a, b); id != "" && id == derive(c, d) && (a != c || b != d) {
			t.Fatalf("both give %s", id)
		}
	})
}
