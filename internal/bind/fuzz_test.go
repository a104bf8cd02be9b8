package bind

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/connectors"
)

func FuzzADocumentGivesJSON(f *testing.F) {
	f.Add([]byte(`{"sum":"{action.amount}","notes":["order {action.order}",1.10,"{action.?gone}"]}`), []byte(`{"amount":10.10,"order":"\"7"}`))
	f.Fuzz(func(t *testing.T, source, action []byte) {
		document, err := ParseDocument(source, Names())
		if err != nil || !jsontext.Value(action).IsValid() {
			return
		}
		if value, err := document(Effect(connectors.Effect{Action: action})); err == nil && !value.IsValid() {
			t.Fatalf("it gave %s", value)
		}
	})
}
