package screen_test

import (
	"errors"
	"strings"
	"testing"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
)

func TestJSONKeepsWhatWasSent(t *testing.T) {
	got, err := screen.JSON([]byte("{\r\n\t\"z\": 10.10, \"a\": [9223372036854775807, \"\\u00e9 返金\"], \"b\": {\"Z\": 1} }"), 100)
	if want := `{"z":10.10,"a":[9223372036854775807,"\u00e9 返金"],"b":{"Z":1}}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestJSONNamesTheCause(t *testing.T) {
	for in, cause := range map[string]string{
		`{"a":1,"a":2}`:                      `duplicate member "a"`,
		`[{"amount":1,"Amount":2}]`:          `"amount" and "Amount" differ only in letter case`,
		`{"sku":1,"ſ\u212Au":2}`:             "differ only in letter case",
		"{\"a\":\"\xff\"}":                   "invalid UTF-8",
		`{"a":`:                              "ends early",
		`{} {}`:                              "invalid JSON at byte 3",
		`"` + strings.Repeat("x", 999) + `"`: "limit of 1000 bytes",
		strings.Repeat("[", 65) + strings.Repeat("]", 65): "limit of 64 levels",
	} {
		if _, err := screen.JSON([]byte(in), 1000); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40s: got %v, want %s", in, err, cause)
		}
	}
	if _, err := screen.JSON([]byte(strings.Repeat("[", 64)+strings.Repeat("]", 64)), 1000); err != nil {
		t.Errorf("depth 64 is refused: %v", err)
	}
}

func TestRestrictedContentIsRefusedWithoutAnEcho(t *testing.T) {
	filler := strings.Repeat("Qz7", 12)
	for _, in := range []string{
		`{"password":"Qz7"}`, `{"db":{"clientSecret":"Qz7"}}`, `{"X-API-Key":"Qz7"}`, `{"APIKey":"Qz7"}`, `{"aws_credentials":"Qz7"}`,
		`{"private_reasoning":"Qz7"}`, `{"providerBody":"Qz7"}`, `{"raw-state":"Qz7"}`, `{"vaultLocator":"Qz7"}`, `{"p\u0061ssword2":"Qz7"}`,
		`["see VAULT://kv/Qz7"]`, `"-----BEGIN RSA ` + `PRIVATE KEY-----Qz7"`, `"sk_live_` + filler + `"`, `{"ghp_` + filler + `":1}`,
		`"http://a/b then postgres://app:Qz7@db/x"`, `"xoxb-` + filler + `"`, `"Bearer ` + filler + `"`,
	} {
		if _, err := screen.JSON([]byte(in), 1000); !errors.Is(err, screen.ErrRestricted) || strings.Contains(err.Error(), "Qz7") {
			t.Errorf("%s: got %v", in, err)
		}
	}
	for _, in := range []string{
		`{"secretary":"Ann","passport":"x","state":"raw","key":"api","tokens":3}`, `"reset the password for ann@example.com"`,
		`"https://example.com:8443/task-` + filler + `?to=a@b.c"`,
	} {
		if _, err := screen.JSON([]byte(in), 1000); err != nil {
			t.Errorf("%s: got %v", in, err)
		}
	}
}

func TestResultKeepsTheOutcomeAndDropsTheRest(t *testing.T) {
	for _, fields := range []string{`{"secret":"x"}`, `{`, `"` + strings.Repeat("x", screen.MaxResultFields) + `"`} {
		got := screen.Result(events.Result{Outcome: events.Succeeded, ExternalID: "re_1", VendorCode: "some error text", Fields: []byte(fields)})
		if got.Outcome != events.Succeeded || got.ExternalID != "re_1" || got.Fields != nil || got.VendorCode != "" || !got.Dropped {
			t.Errorf("%.20s: got %+v", fields, got)
		}
	}
	if got := screen.Result(events.Result{}); got.Outcome != events.UnknownOutcome {
		t.Errorf("a zero result is %s", got.Outcome)
	}
}

func TestVisible(t *testing.T) {
	if got, want := screen.Visible("a\u202eb\x1b[2J é\u200b\U000E0041"), `a\u202eb\u001b[2J é\u200b\udb40\udc41`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
