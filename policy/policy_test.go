package policy_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

const base = `{
  "tiers": {
    "low":   {"quorum": 1, "expires": "1h"},
    "high":  {"quorum": 2, "expires": "24h", "retention": "90d", "escalate_after": "4h", "escalation": ["manager"], "resolvers": 2},
    "legal": {"quorum": 1, "approvers": ["counsel"]},
    "board": {"quorum": 5}
  },
  "actions": {
    "refund": {
      "id": "refund/{action.order}",
      "summary": "Refund {action.amount} for {requester}",
      "schema": {"type": "object", "required": ["order"], "properties": {"amount": {"type": "integer"}}},
      "rules": [
        {"name": "frozen", "when": "action.order == 'frozen'", "then": "deny"},
        {"name": "small", "when": "action.amount <= 2000", "then": "allow",
         "budget": {"sum": 5000, "of": "action.amount", "per": "requester", "window": "1h", "tier": "low"}},
        {"when": "action.amount <= 100000", "then": "review", "tier": "high"}
      ],
      "compensation": {"kind": "charge", "action": "{'of': result.external_id, 'amount': action.amount, 'why': [id, null, true]}"}
    },
    "charge":   {"rules": [{"then": "review"}]},
    "contract": {"rules": [{"then": "review", "tier": "legal"}]},
    "deploy":   {"run_by": "caller", "id": "{action.app}-{action.version}", "rules": [{"then": "allow"}]}
  }
}`

// document is the base policy with each old text replaced by the new one after it.
func document(t *testing.T, changes ...string) *policy.Document {
	t.Helper()
	text := strings.NewReplacer(changes...).Replace(base)
	if len(changes) > 0 && text == base {
		t.Fatalf("%q changes nothing", changes)
	}
	var doc policy.Document
	if err := json.Unmarshal([]byte(text), &doc, json.RejectUnknownMembers(true)); err != nil {
		t.Fatal(err)
	}
	return &doc
}

func compile(t *testing.T, changes ...string) *policy.Policy {
	t.Helper()
	p, err := policy.Compile(*document(t, changes...))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func judge(t *testing.T, p *policy.Policy, kind, action string) policy.Judgement {
	t.Helper()
	j, err := p.Judge(kind, jsontext.Value(action), "agent", "", false, now)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

const small, large = `{"order":"1","amount":2000}`, `{"order":"1","amount":2001}`

func TestJudge(t *testing.T) {
	p := compile(t)
	for _, c := range []struct {
		name, kind, action, atLeast string
		overBudget                  bool
		rule, tier                  string
		quorum                      int
		refused                     error
		cause                       string
	}{
		{name: "the first matching rule wins", kind: "refund", action: small, rule: "small", tier: "default"},
		{name: "one cent more is reviewed", kind: "refund", action: large, rule: "refund#3", tier: "high", quorum: 2},
		{name: "over budget is reviewed", kind: "refund", action: small, overBudget: true, rule: "small:over-budget", tier: "low", quorum: 1},
		{name: "a stricter tier is granted", kind: "refund", action: large, atLeast: "board", rule: "refund#3", tier: "board", quorum: 5},
		{name: "a laxer tier is not", kind: "refund", action: large, atLeast: "low", rule: "refund#3", tier: "high", quorum: 2},
		{name: "any tier ends an allow", kind: "refund", action: small, atLeast: "low", rule: "small", tier: "low", quorum: 1},
		{name: "an equal tier does not replace the rule's", kind: "contract", action: `{}`, atLeast: "low", rule: "contract#1", tier: "legal", quorum: 1},
		{name: "a larger quorum does not route around named approvers", kind: "contract", action: `{}`, atLeast: "board", refused: policy.ErrTier, cause: "other approvers"},
		{name: "an unknown tier", kind: "refund", action: small, atLeast: "hihg", refused: policy.ErrTier, cause: "high"},
		{name: "a deny rule", kind: "refund", action: `{"order":"frozen"}`, refused: policy.ErrDenied, cause: "rule frozen"},
		{name: "an unlisted kind", kind: "wire", action: `{}`, refused: policy.ErrDenied, cause: `"wire"`},
		{name: "no matching rule", kind: "refund", action: `{"order":"1","amount":100001}`, refused: policy.ErrDenied, cause: "no rule"},
		{name: "a rule that errs", kind: "refund", action: `{"order":"1"}`, refused: policy.ErrDenied, cause: "amount"},
		{name: "the schema", kind: "refund", action: `{"order":"1","amount":"5"}`, refused: policy.ErrSchema, cause: "/amount"},
		{name: "an id with an empty part", kind: "deploy", action: `{"app":"","version":1}`, refused: policy.ErrSchema, cause: "action.app"},
	} {
		t.Run(c.name, func(t *testing.T) {
			j, err := p.Judge(c.kind, jsontext.Value(c.action), "agent", c.atLeast, c.overBudget, now)
			if !errors.Is(err, c.refused) || err != nil && !strings.Contains(err.Error(), c.cause) {
				t.Fatalf("got error %v, want %v naming %s", err, c.refused, c.cause)
			}
			if got := j.Terms; err == nil && (got.Rule != c.rule || got.Tier != c.tier || got.Quorum != c.quorum) {
				t.Errorf("got %+v", got)
			}
			if spends := c.rule == "small" && c.quorum == 0; (j.Budget != nil) != spends {
				t.Errorf("budget %+v; only an allowed action spends one", j.Budget)
			}
		})
	}
}

func TestJudgementCarriesTheTiersTerms(t *testing.T) {
	j := judge(t, compile(t), "refund", large)
	want := events.Terms{
		Policy: j.Terms.Policy, Rule: "refund#3", Tier: "high", Quorum: 2, Resolvers: 2, RunBy: events.RunByWorker,
		ExpiresAt: now.Add(24 * time.Hour), EscalateAt: now.Add(4 * time.Hour),
	}
	if j.Terms != want || j.ID != "refund/1" || j.Summary != "Refund 2001 for agent" || !j.RetainUntil.Equal(now.AddDate(0, 0, 90)) {
		t.Errorf("got %+v", j)
	}
}

func TestASummaryThatDoesNotFitSaysSo(t *testing.T) {
	if j := judge(t, compile(t, "for {requester}", "in {action.currency}"), "refund", large); !strings.Contains(j.Summary, "does not fit") {
		t.Errorf("got %q", j.Summary)
	}
}

func TestStatedRanksOrderTiersWithOtherApprovers(t *testing.T) {
	p := compile(t, `["counsel"]`, `["counsel"], "rank": 3`, `"quorum": 5`, `"quorum": 5, "rank": 4`)
	for asked, want := range map[string]string{"board": "board", "high": "legal"} {
		if got, err := p.Stricter("legal", asked); got != want || err != nil {
			t.Errorf("asking for %s gave %s, %v", asked, got, err)
		}
	}
}

func TestFloorIsNeverLaxer(t *testing.T) {
	p := compile(t)
	for want, terms := range map[string]events.Terms{
		"": {Tier: "default"}, "low": {Tier: "low", Quorum: 1}, "high": {Tier: "gone", Quorum: 2}, "board": {Tier: "gone", Quorum: 9},
	} {
		if got := p.Floor(terms); got != want {
			t.Errorf("after %+v the floor is %q, want %q", terms, got, want)
		}
	}
}

func TestDerivedIDsAreUnambiguous(t *testing.T) {
	p := compile(t)
	for action, want := range map[string]string{
		`{"app":"a-b","version":"c"}`:            "a%2Db-c",
		`{"app":"a","version":"b-c"}`:            "a-b%2Dc",
		`{"app":"a%2Db","version":"c"}`:          "a%252Db-c",
		`{"app":"é/\u202e ","version":"c"}`:      "é%2F%E2%80%AE%20-c",
		`{"app":"a","version":9007199254740993}`: "a-9007199254740993",
	} {
		derived, err := p.DeriveID("deploy", jsontext.Value(action))
		if got := judge(t, p, "deploy", action).ID; got != want || derived != want || err != nil {
			t.Errorf("%s gave %q and %q (%v), want %q", action, got, derived, err, want)
		}
	}
}

func TestPinCoversOnlyWhatGovernsTheKind(t *testing.T) {
	for _, c := range []struct {
		name, tier, old, new string
		moves                bool
	}{
		{"another kind's rules", "high", `{"then": "review", "tier": "legal"}`, `{"then": "deny"}`, false},
		{"a tier that it cannot reach", "high", `"quorum": 5`, `"quorum": 6`, false},
		{"its description", "high", `"id": "refund/`, `"description": "x", "id": "refund/`, false},
		{"a default spelt out", "high", `"id": "refund/`, `"run_by": "worker", "id": "refund/`, false},
		{"the tier that its requester asked for", "board", `"quorum": 5`, `"quorum": 6`, true},
		{"its rule", "high", `<= 2000`, `<= 2500`, true},
		{"its tier", "high", `"quorum": 2`, `"quorum": 3`, true},
		{"its schema", "high", `"integer"`, `"number"`, true},
		{"separation of duties", "high", `"actions"`, `"separation": {"editor_may_approve": true}, "actions"`, true},
	} {
		before, _ := compile(t).Pin("refund", c.tier)
		after, _ := compile(t, c.old, c.new).Pin("refund", c.tier)
		if moved := before.Digest != after.Digest; moved != c.moves {
			t.Errorf("changing %s: the pin moved is %v", c.name, moved)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"quorum": 5`, `"quorum": 17`, "tiers.board.quorum: "},
		{`"quorum": 5`, `"quorum": 0`, "tiers.board.quorum: "},
		{`"90d"`, `"1h"`, "tiers.high.retention: "},
		{`"4h"`, `"24h"`, "tiers.high.escalate_after: "},
		{`"tier": "legal"`, `"tier": "lgal"`, `actions.contract.rules.0.tier: tier "lgal" is not defined; the tiers are: board, high, legal, low`},
		{`"tier": "low"`, `"tier": "lo"`, "rules.1.budget.tier: "},
		{`"of": "action.amount", `, ``, "rules.1.budget: sum and of"},
		{`"sum": 5000`, `"sum": -1`, "rules.1.budget: a budget needs a count or a sum"},
		{`"sum": 5000`, `"sum": 5000, "count": -1`, "rules.1.budget: a budget needs a count or a sum"},
		{`"window": "1h"`, `"window": "0s"`, "rules.1.budget.window: "},
		{`"resolvers": 2`, `"resolvers": -1`, "tiers.high.resolvers: "},
		{`"resolvers": 2`, `"resolvers": 17`, "tiers.high.resolvers: "},
		{`"resolvers": 2`, `"rank": -1`, "tiers.high.rank: "},
		{`"then": "deny"`, `"then": "refuse"`, "rules.0.then: "},
		{`"when": "action.amount <= 2000", `, ``, "rules.2: this rule is never reached"},
		{`"name": "small"`, `"name": "frozen"`, "rules.1.name: "},
		{`action.amount <= 2000`, `amount <= 2000`, "rules.1.when: "},
		{`}-{`, `}{`, "deploy.id: two values"},
		{`"caller"`, `"agent"`, "deploy.run_by: "},
		{`"kind": "charge"`, `"kind": "chrge"`, "compensation.kind: "},
		{`["counsel"]`, `["counsel"], "require_compensation": true`, `contract.compensation: tier "legal" requires`},
		{`"integer"`, `"int"`, "refund.schema: this is not a JSON Schema"},
		{`{"type": "integer"}`, `{"$ref": "other.json"}`, "cannot refer to another document"},
		{`"actions"`, `"lifecycle": {"erase": "shred"}, "actions"`, "lifecycle.erase: "},
		{`"actions"`, `"lifecycle": {"max_retention": "2h"}, "actions"`, "ends before expiry"},
	} {
		if _, err := policy.Compile(*document(t, c.old, c.new)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %s", c.new, err, c.want)
		}
	}
}

func TestLifecycle(t *testing.T) {
	if j := judge(t, compile(t), "charge", `{}`); !j.RetainUntil.IsZero() {
		t.Errorf("with no rule, retention is pinned to %v", j.RetainUntil)
	}
	p := compile(t, `"actions"`, `"lifecycle": {"max_retention": "30d", "default_retention": "7d"}, "actions"`)
	if got := judge(t, p, "refund", large).RetainUntil; !got.Equal(now.AddDate(0, 0, 30)) {
		t.Errorf("the ceiling gave %v", got)
	}
	if got := judge(t, p, "charge", `{}`).RetainUntil; !got.Equal(now.AddDate(0, 0, 7)) {
		t.Errorf("the default gave %v", got)
	}
	pinned, ceiling := now.AddDate(0, 0, 90), now.AddDate(0, 0, 30)
	if p.Lifecycle.Hides(now, pinned, ceiling.Add(-1)) || !p.Lifecycle.Hides(now, pinned, ceiling) {
		t.Error("a ceiling set later must hide from the moment that it passes")
	}
	if (policy.Lifecycle{}).Hides(now, pinned, pinned.Add(time.Hour)) {
		t.Error("nothing is hidden without a rule")
	}
}

func TestCompensationIsBuiltFromTheLedger(t *testing.T) {
	p := compile(t)
	done := policy.Done{ID: "refund/1", Kind: "refund", Action: jsontext.Value(`{"amount":9007199254740993}`), Result: events.Result{ExternalID: "re_1"}}
	kind, action, err := p.Compensate(done)
	if want := `{"amount":9007199254740993,"of":"re_1","why":["refund/1",null,true]}`; kind != "charge" || string(action) != want || err != nil {
		t.Errorf("got %s %s, %v", kind, action, err)
	}
	done.Result = events.Result{}
	if _, _, err := p.Compensate(done); !errors.Is(err, policy.ErrDenied) {
		t.Errorf("with no external ID: %v", err)
	}
}

func TestConvert(t *testing.T) {
	pin := events.Pin{ID: "rules", Version: "7", Digest: events.Sum(nil)}
	result := policy.EngineResult{ID: "d-1", Status: "review", Outcome: jsontext.Value(`{"amount":10.10}`), Ruleset: pin, Evidence: []events.Pin{pin}}
	got, err := policy.Convert(result)
	if err != nil || string(got.Action) != `{"amount":10.10}` || got.Source.ID != "d-1" || len(got.Evidence) != 2 {
		t.Fatalf("got %+v, %v", got, err)
	}
	other := result
	other.Outcome = jsontext.Value(`{"amount":11}`)
	if changed, _ := policy.Convert(other); changed.Source.Digest == got.Source.Digest {
		t.Error("the source receipt does not cover the outcome")
	}
	for want, spoil := range map[string]func(*policy.EngineResult){
		"status":      func(r *policy.EngineResult) { r.Status = "allow" },
		"outcome":     func(r *policy.EngineResult) { r.Outcome = jsontext.Value("null") },
		"ruleset":     func(r *policy.EngineResult) { r.Ruleset.Digest = "md5:0" },
		"evidence[0]": func(r *policy.EngineResult) { r.Evidence = []events.Pin{{}} },
	} {
		spoilt := result
		spoil(&spoilt)
		if _, err := policy.Convert(spoilt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a bad %s gave %v", want, err)
		}
	}
}
