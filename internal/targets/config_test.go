package targets_test

import (
	"strings"
	"testing"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/targettest"
)

// Nothing in this file connects: building a target only reads its config.
const (
	post   = `url: "http://127.0.0.1:9000/r"`
	db     = `url: "postgres://app@127.0.0.1/shop"`
	letter = `from: a@example.com, to: b@example.com, subject: s, text: t`
)

func TestFaultsNameTheirCauseAndFix(t *testing.T) {
	for members, want := range map[string]string{
		`concurrency: -1`:  "must be 1 or more",
		`rate: NaN`:        "calls a second",
		`max_attempts: 99`: "from 1 to 20",
		`http: {` + post + `}, nats: {subject: countersign.ext.a}`: "remove http or nats",

		`http: {url: "127.0.0.1/r"}`:                                       "starts with https://",
		`http: {url: "http://{action.host}/r"}`:                            "the host is fixed",
		`http: {url: "http://127.0.0.1{action.path}"}`:                     "the host is fixed",
		`http: {url: "http://u:hunter2@127.0.0.1/r"}`:                      "auth.basic",
		`http: {url: "http://127.0.0.1/{acton.x}"}`:                        "its variables are: action",
		`http: {url: "http://127.0.0.1/a b"}`:                              "%20",
		`http: {` + post + `, method: FETCH}`:                              "the methods are",
		`http: {` + post + `, json: {a: 1}, form: {a: b}}`:                 "one body",
		`http: {` + post + `, json: {a: {action.a}}}`:                      "put quotes around it",
		`http: {` + post + `, headers: {authorization: "Bearer hunter2"}}`: "{env: NAME}",
		`http: {` + post + `, headers: {Host: other}}`:                     "belongs to the connection",
		`http: {` + post + `, auth: {bearer: {}}}`:                         "{file: PATH}",
		`http: {` + post + `, refused: [200]}`:                             "cannot be a refusal",
		`http: {` + post + `, tls: {cert: c.pem}}`:                         "both cert and key",

		`verify: {http: {` + post + `}}`:                                                      "as approved",
		`verify: {http: {` + post + `, method: DELETE, present: "true"}}`:                     "GET, POST, HEAD",
		`verify: {http: {` + post + `, present: "true", list: {items: body, match: "true"}}}`: "how to get the next page",

		`postgres: {url: "postgres://app:hunter2@127.0.0.1/shop", statement: x}`: "password: {env: NAME}",
		`postgres: {` + db + `, statement: "SELECT {action.a}"}`:                 "never put into SQL",
		`postgres: {` + db + `, statement: "BEGIN; SELECT 1"}`:                   "begins and ends the transaction",
		`postgres: {` + db + `, statement: x, markers: "a; b"}`:                  "not a table name",
		`postgres: {` + db + `, statement: x, rows: 3, max_rows: 2}`:             "at least rows",

		`smtp: {address: mail.invalid, ` + letter + `}`:                                                   "host and port",
		`smtp: {address: "mail.invalid:25", security: none, user: u, password: {env: P}, ` + letter + `}`: "in the clear",
		`smtp: {address: "mail.invalid:25", cc: "c@example.com, d@example.com", ` + letter + `}`:          "an entry of its own",
		`dedupe_window: 1h, smtp: {address: "mail.invalid:25", ` + letter + `}`:                           "deliver a repeated mail again",

		`nats: {subject: countersign.log.acme.billing.x}`:      "below countersign.ext.",
		`nats: {subject: "countersign.ext.>"}`:                 "no wildcard",
		`nats: {subject: countersign.ext.authority.authorize}`: "reserved",
	} {
		_, err := targettest.Load(members)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "countersign.yaml:1:") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngave %v, want %q", members, err, want)
		}
	}
}

func TestSecretsAreReadOnlyByBuild(t *testing.T) {
	t.Setenv("SHOP_KEY", "")
	for ref, want := range map[string]string{
		`{env: SHOP_KEY}`: "http.auth.bearer: the environment variable SHOP_KEY is empty",
		`{file: no.key}`:  "no.key",
		`{file: ` + targettest.File(t, "hunter2\nmore") + `}`: "several lines",
	} {
		_, err := targets.Build("test", targettest.Parse(t, `http: {`+post+`, auth: {bearer: `+ref+`}}`), targets.Env{Dir: t.TempDir()})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %q", ref, err, want)
		}
	}
}

func TestDefaultsAreCautious(t *testing.T) {
	terms := targettest.Build(t, `http: {`+post+`}`).Terms
	if terms.DedupeWindow != 0 || terms.Lag < events.Duration(time.Second) || terms.MaxAttempts < 2 || terms.Backoff == 0 {
		t.Errorf("got %+v", terms)
	}
	if lag := targettest.Build(t, `lag: 0s`).Terms.Lag; lag != 0 {
		t.Errorf("a lag of zero became %s", lag)
	}
	if !targettest.Parse(t, `postgres: {`+db+`, statement: x}`).HasVerifier() {
		t.Error("a postgres target is not verified by its markers")
	}
}

func TestTheDigestFollowsTheAddressAlone(t *testing.T) {
	t.Setenv("SHOP_KEY", "key-123456")
	digest := func(members string) events.Digest { return targettest.Build(t, members).Terms.Digest }
	plain := digest(`http: {` + post + `}`)
	if plain != digest(`timeout: 1s, http: {`+post+`, auth: {bearer: {env: SHOP_KEY}}}, verify: {http: {`+post+`, present: "true"}}`) {
		t.Error("a new key, timeout or verifier would strand open attempts")
	}
	if plain == digest(`http: {url: "http://127.0.0.1:9001/r"}`) ||
		digest(`postgres: {`+db+`, statement: x}`) == digest(`postgres: {`+db+`, statement: x, markers: other}`) ||
		digest(`postgres: {`+db+`, statement: x}`) == digest(`postgres: {url: "postgres://app@127.0.0.1/shop?search_path=other", statement: x}`) {
		t.Error("another address has the same digest")
	}
}
