package bind

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func FuzzMemberAgreesWithAFullDecoder(f *testing.F) {
	for _, seed := range []string{`{"a":10.10}`, `{"b":{"a":1},"\u0061":[ 1 ]}`, `["a",1]`, `{"b":"a"}`, `{"a"`, ``} {
		f.Add([]byte(seed), "a")
	}
	f.Fuzz(func(t *testing.T, data []byte, name string) {
		got := Member(bytes.Clone(data), name)
		if !jsontext.Value(data).IsValid() {
			return
		}
		var object map[string]jsontext.Value
		_ = json.Unmarshal(data, &object) // Anything but an object has no members.
		if !bytes.Equal(got, object[name]) {
			t.Errorf("got %s, want %s", got, object[name])
		}
	})
}
