package expr

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func FuzzFromJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.5,null,true,"x",18446744073709551615,1e400]}`, `[1,`, `{"a"`, `]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := FromJSON(data)
		if !jsontext.Value(data).IsValid() {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		if back, err := ToJSON(value); err != nil || !back.IsValid() {
			t.Fatalf("it came back as %s: %v", back, err)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"refund/{action}", "{{x}", "{action + 1", "{}", "plain"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		template, err := ParseTemplate(source, "action")
		if err != nil {
			return
		}
		if text, err := template.Render(Vars{"action": Int(1)}, nil); !strings.Contains(source, "{") && (err != nil || text != source) {
			t.Fatalf("plain text became %q: %v", text, err)
		}
	})
}
