package natscall

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

func FuzzOnlyJSONIsAnAnswer(f *testing.F) {
	for _, seed := range []string{`{"outcome":"succeeded"}`, `{"outcome":"succeeded","status":"ok"}`, `{"outcome":"succeeded"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		if word, intact := Decode(reply, new(events.Result), "outcome"); (intact || word != "") && !jsontext.Value(reply).IsValid() {
			t.Fatalf("it gave %q, intact: %t", word, intact)
		}
	})
}
