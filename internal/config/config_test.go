package config_test

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/policy"
)

var billing = events.Scope{Tenant: "acme", Project: "billing"}

func sample(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/refunds.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func project(t *testing.T, text string) config.Project {
	t.Helper()
	c, err := config.Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	p, _ := c.Project(billing)
	return p
}

func changed(t *testing.T, old, with string) string {
	t.Helper()
	if !strings.Contains(sample(t), old) {
		t.Fatalf("the sample has no %q", old)
	}
	return strings.ReplaceAll(sample(t), old, with)
}

func TestSampleAndStarterSendALargeRefundToTwoReviewers(t *testing.T) {
	for text, id := range map[string]string{sample(t): "", string(config.Starter): "refund/order-1042"} {
		p := project(t, text)
		compiled, err := policy.Compile(p.Policy)
		if err != nil {
			t.Fatal(err)
		}
		j, err := compiled.Judge("refund", jsontext.Value(`{"order":"1042","amount":4200}`), "agent", "", false, time.Now())
		if err != nil || j.Terms.Quorum != 2 || j.ID != id {
			t.Errorf("got %+v, %v", j, err)
		}
		if target := p.Targets["refund"]; len(p.Principals) != 5 || target.Timeout.Std() != 5*time.Second || !target.HasVerifier() {
			t.Errorf("got %+v", p)
		}
	}
}

func TestFilesAsPeopleSaveThemGiveTheCleanResult(t *testing.T) {
	clean := project(t, sample(t))
	for name, text := range map[string]string{
		"CRLF":                 changed(t, "\n", "\r\n"),
		"byte-order mark":      "\ufeff" + sample(t),
		"document markers":     "---\n" + sample(t) + "---\n",
		"tabs after colons":    changed(t, ": ", ":\t"),
		"days":                 changed(t, "2160h", "90d"),
		"a quoted number":      changed(t, "quorum: 2", `quorum: "2"`),
		"one role, not a list": changed(t, "[reviewer]", "reviewer"),
		"empty sections":       changed(t, "        policy:\n", "        policy:\n          lifecycle:\n          separation: {}\n") + "nats:\n",
		"anchors and merges": strings.NewReplacer("reviewer1: {", "reviewer1: &r {", "reviewer2: {roles: [reviewer]}", "reviewer2: *r",
			"reviewer3: {roles: [reviewer]}", "reviewer3: {<<: *r}").Replace(sample(t)),
	} {
		t.Run(name, func(t *testing.T) {
			if got := project(t, text); !reflect.DeepEqual(got, clean) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"tier: high", "tier: hihg", `c.yaml:19: tier "hihg" is not defined; the tiers are: high`},
		{"quorum:", "qorum:", `c.yaml:14: unknown key "qorum"; the keys here are: approvers, `},
		{"quorum: 2", "quorum: 2.5", `c.yaml:14: quorum: "2.5" is not a whole number`},
		{"quorum: 2, ", "", `c.yaml:14: a tier needs a quorum`},
		{"expires: 24h", "expires: 24", `c.yaml:14: expires: "24" is not a duration`},
		{`when: "action.amount <= 2000"`, "when: ", `c.yaml:18: when: the value is missing`},
		{`when: "action.amount <= 2000"`, "when: !action.urgent ", `c.yaml:18: when: YAML reads a leading ! as a tag`},
		{"action.amount <= 2000", "action.amount <=", `c.yaml:18: when: "action.amount <=" is not a valid expression`},
		{"run_by: caller", "id: {action.app}", `c.yaml:21: id: expected one value; put quotes`},
		{"run_by: caller", "schema: {maximum: .inf}", `c.yaml:21: schema: .inf, on line 21, is not a JSON number`},
		{"          reviewer2", "\treviewer2", `c.yaml:9: this line is indented with a tab`},
		{"run_by: caller", "run_by:\u00a0caller", `c.yaml:21: this line has a no-break space`},
		{"reviewer2", "reviewer1", `c.yaml:9: mapping key "reviewer1" already defined at line 8`},
		{"reviewer2", "reviewer.2", `c.yaml:9: "reviewer.2" is not a name`},
		{"reviewer2", "r\xe9viewer", `c.yaml:9: this line is not UTF-8`},
		{"auditor", "audit", `c.yaml:11: role "audit" is not defined; the roles are: admin, auditor, `},
		{"          refund:\n            timeout", "          refnud:\n            timeout", `c.yaml:24: a target is named after its action`},
		{"status == 404", "state == 404", `c.yaml:31: absent: `},
		{":4222", "", `c.yaml:1: nats: "127.0.0.1" is not a host and a port`},
		{"tenants:", "---\ntenants:", `c.yaml:2: a second YAML document`},
		{"tenants:", "nats: {replicas: 3}\ntenants:", `c.yaml:2: replicas: the embedded server has one replica`},
		{sample(t), "", `c.yaml:1: the config has no project`},
	} {
		if _, err := config.Parse("c.yaml", []byte(changed(t, c.old, c.new))); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("with %q:\n got %v\nwant %s", c.new, err, c.want)
		}
	}
}

func TestSchemaKeepsNumbersAndDatesAsWritten(t *testing.T) {
	p := project(t, changed(t, "run_by: caller", "schema: {enum: [18446744073709551617, 10.10, 2030-01-01, 'no']}"))
	if got := string(p.Policy.Actions["deploy"].Schema); got != `{"enum":[18446744073709551617,10.10,"2030-01-01","no"]}` {
		t.Error(got)
	}
}

func TestATierCanDemandAVerifier(t *testing.T) {
	demanding := changed(t, "quorum: 2", "quorum: 2, require_verifier: true")
	without, _, _ := strings.Cut(demanding, "            verify:")
	for _, c := range []struct {
		text               string
		pluggedIn, refused bool
	}{{demanding, false, false}, {without, true, false}, {without, false, true}} {
		if err := project(t, c.text).CheckVerifiers(func(string) bool { return c.pluggedIn }); (err != nil) != c.refused {
			t.Errorf("plugged in %v: %v", c.pluggedIn, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample(f)))
	f.Add(config.Starter)
	f.Add([]byte("tenants: &a {x: *a}"))
	located := regexp.MustCompile(`^c\.yaml:\d+: .`)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := config.Parse("c.yaml", data); err != nil && !located.MatchString(err.Error()) {
			t.Errorf("no place in %q", err)
		}
	})
}
