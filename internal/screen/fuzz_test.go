package screen

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
)

func FuzzJSONKeepsWhatItAdmits(f *testing.F) {
	for _, seed := range []string{`{"a": [10.10, "\u00e9"], "b": {"a": 1}}`, `{"a":1,"A":2}`, `{"password":"x"}`, `[[[[`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		kept, err := JSON(value, MaxAction)
		if err != nil {
			return
		}
		before, beforeErr := events.DigestJSON(value)
		if after, err := events.DigestJSON(kept); beforeErr != nil || err != nil || before != after {
			t.Fatalf("it became %s: %v, %v", kept, beforeErr, err)
		}
	})
}

func FuzzAnyResultCanBeStored(f *testing.F) {
	f.Add("succeeded", "re_1", []byte(`{"amount":10.10}`))
	f.Add("maybe", "\xff", []byte(`{"a":1,"a":2}`))
	f.Fuzz(func(t *testing.T, outcome, text string, fields []byte) {
		r := Result(events.Result{Outcome: events.OutcomeKind(outcome), Class: text, ExternalID: text, Fields: fields})
		v := Verdict(events.Verdict{Answer: events.Answer(outcome), Reason: text, Evidence: events.Digest(text), Fields: fields})
		if _, err := json.Marshal(events.Outcome{Result: r, Verdict: v}, events.Verbatim); err != nil || !reflect.DeepEqual(Result(r), r) {
			t.Fatalf("%+v and %+v: %v", r, v, err)
		}
	})
}
