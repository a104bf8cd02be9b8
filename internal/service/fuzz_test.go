package service

import (
	"testing"

	"countersign.example/countersign/api"
)

func FuzzRequests(f *testing.F) {
	for _, seed := range []string{
		`{"kind":"refund","id":"a","action":{"amount":10.10},"evidence":[{"id":"e"}],"subjects":["s"]}`,
		`{"id":"a","version":1e99}`, `{"timeout":"1d"}`, `{"nonce":"n","fields":{"a":1,"a":2}}`, `{"lines":[{}],"key":"*"}`, `[`, ` `,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, e := range Endpoints() {
			if _, err := e.decode(body); err != nil && api.CodeOf(err) == "" {
				t.Fatalf("%s: an error with no code: %v", e.Name, err)
			}
		}
	})
}

func FuzzAReceiptNeedsItsHMAC(f *testing.F) {
	f.Add([]byte(`{"scope":"acme/billing","kind":"refund","id":"a","time":"2030-01-01T00:00:00Z","hmac":"00"}`))
	f.Add([]byte(`{"hmac":""}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if _, err := readReceipt(line, []byte("a key that the fuzzer does not have")); api.CodeOf(err) == "" {
			t.Fatalf("got %v, want a refusal", err)
		}
	})
}
