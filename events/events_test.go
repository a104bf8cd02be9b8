package events_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"countersign.example/countersign/events"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// vectors finds published test vectors that lie beside the checkout.
func vectors(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join("..", "..", "shared", "testdata", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the vectors are not here: %v", err)
	}
	return path
}

func TestEffectID(t *testing.T) {
	for version, want := range map[int]events.Digest{
		1: "sha256:5551ee55dc383886cfd4f2cb48de753904e6a70e0584925799380d1eb0ad3716",
		2: "sha256:244e6cd955791842234794fd8d80034a2359973a6bc80012a5ec45063027a822",
	} {
		if got := events.EffectID("continuation-0001", "review-0001", version); got != want {
			t.Errorf("version %d: got %s, want %s", version, got, want)
		}
	}
	odd := `{"reviewId":"<\"é\u2028\\>","proposalVersion":3,"continuationId":"a/b"}`
	if got, want := events.EffectID("a/b", "<\"é\u2028\\>", 3), must(events.DigestJSON([]byte(odd))); got != want {
		t.Errorf("an id that needs escapes gives %s, not the canonical digest %s", got, want)
	}
}

func TestCanonical(t *testing.T) {
	for in, want := range map[string]string{
		`{"b": 10.10, "a": [1E2, -0, 0.0e5]}`:    `{"a":[100,0,0],"b":10.1}`,
		`9007199254740993`:                       `9007199254740993`,
		`[0.1000000000000000000001,1e999999999]`: `[0.1000000000000000000001,1e999999999]`,
		`[1e-999,1e21,0.0000001]`:                `[1e-999,1e+21,1e-7]`,
		`"\u00e9\/"`:                             `"é/"`,
	} {
		if got := must(events.Canonical([]byte(in))); string(got) != want {
			t.Errorf("%s: got %s, want %s", in, got, want)
		}
	}
}

func TestCanonicalOnRFC8785Vectors(t *testing.T) {
	dir := vectors(t, "rfc8785")
	for _, name := range []string{"arrays", "french", "structures", "unicode", "values", "weird"} {
		want := must(os.ReadFile(filepath.Join(dir, "output", name+".json")))
		// The one departure from the RFC: a double would round this number.
		want = bytes.Replace(want, []byte("333333333.3333333"), []byte("333333333.33333329"), 1)
		if got := must(events.Canonical(must(os.ReadFile(filepath.Join(dir, "input", name+".json"))))); !bytes.Equal(got, want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"90d": 2160 * time.Hour, "1d12h": 36 * time.Hour, "500ms": 500 * time.Millisecond} {
		var d events.Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d.Std() != want {
			t.Errorf("%s: got %v, %v", text, d, err)
		}
	}
	for _, text := range []string{"", "5", "-1s", "d", "1.5d", "1w", "99999999d", "65535d2562047h"} {
		if err := new(events.Duration).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func newSigner() *events.Signer { return must(events.NewSigner(must(must(nkeys.CreateUser()).Seed()))) }

const exactAction = `{"z":9223372036854775807,"price":10.10,"name":"\u00e9 返金 <b>"}`

func sample() events.Record {
	return events.Record{
		Address:  events.Address{Scope: events.Scope{Tenant: "acme", Project: "billing"}, Handle: "0a"},
		Revision: 2, Prev: events.Link{Seq: 7, Hash: events.Sum(nil)}, Time: time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC), Nonce: "n",
		Event: events.Edited{Draft: events.Draft{Version: 2, Action: []byte(exactAction)}},
	}
}

func TestOpen(t *testing.T) {
	review, ledger, stranger := newSigner(), newSigner(), newSigner()
	keys := must(must(events.Keyring{}.With(review.ID, events.ReviewKey, 1)).With(ledger.ID, events.LedgerKey, 2))
	keys = must(keys.Without(review.ID, 50))
	data := must(events.Encode(sample()))
	good := events.Stored{Subject: sample().Address.Subject(), Seq: 9, Data: data, Signature: review.Sign(data), After: new(uint64(7))}

	got := must(events.Open(good, keys))
	if edited, _ := got.Event.(events.Edited); string(edited.Action) != exactAction || !got.Time.Equal(sample().Time) || got.Prev != sample().Prev {
		t.Errorf("the record came back changed: %+v", got)
	}
	resigned := func(old, with string) func(*events.Stored) {
		return func(s *events.Stored) {
			s.Data = bytes.Replace(data, []byte(old), []byte(with), 1)
			s.Signature = review.Sign(s.Data)
		}
	}
	for cause, spoil := range map[string]func(*events.Stored){
		"signature is wrong": func(s *events.Stored) { s.Data = bytes.Replace(data, []byte("10.10"), []byte("90.10"), 1) },
		"wrong key":          func(s *events.Stored) { s.Signature = ledger.Sign(data) },
		"not trusted":        func(s *events.Stored) { s.Signature = stranger.Sign(data) },
		"revoked":            func(s *events.Stored) { s.Seq = 51 },
		"moved":              func(s *events.Stored) { s.Subject += "b" },
		"published again":    func(s *events.Stored) { s.After = new(uint64(9)) },
		"key is not trusted": func(s *events.Stored) { s.Seq = 1 },
		"another subject":    func(s *events.Stored) { s.Subject = strings.Replace(s.Subject, "acme", "rival", 1) },
		"type is not valid":  resigned(".edited", ".invented"),
		"format, revision":   resigned(`"format":1`, `"format":0`),
		"revision or type":   resigned(`"revision":2`, `"revision":0`),
		"not fit its type":   resigned(`"event":{`, `"event":null,"other":{`),
		"out of turn":        func(s *events.Stored) { s.After = nil },
		"not a CloudEvent":   func(s *events.Stored) { s.Data = []byte("{"); s.Signature = review.Sign(s.Data) },
	} {
		bad := good
		spoil(&bad)
		if _, err := events.Open(bad, keys); !errors.Is(err, events.ErrCorrupt) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
	newer := good
	resigned(`"format":1`, `"format":2`)(&newer)
	if _, err := events.Open(newer, keys); !errors.Is(err, events.ErrNewerFormat) {
		t.Errorf("a newer format gives %v", err)
	}
}

func TestAKeyHasOneUseAndIsRevokedOnce(t *testing.T) {
	id := newSigner().ID
	keys := must(events.Keyring{}.With(id, events.ReviewKey, 1))
	if _, err := keys.With(id, events.LedgerKey, 2); err == nil || keys.Live(id, events.LedgerKey) || !keys.Live(id, events.ReviewKey) {
		t.Errorf("the review key serves the ledger too (%v)", err)
	}
	if _, err := must(keys.Without(id, 5)).Without(id, 9); err == nil {
		t.Error("a second revocation would make the key valid for longer")
	}
}

func TestEventsAreCloudEvents(t *testing.T) {
	schema := must(jsonschema.NewCompiler().Compile(vectors(t, "cloudevents.schema.json")))
	data := must(events.Encode(sample()))
	if err := schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(data)))); err != nil || !bytes.Contains(data, []byte(`"specversion":"1.0"`)) {
		t.Errorf("%s: %v", data, err)
	}
}
