package store

import (
	"encoding/base64"
	"errors"
	"testing"

	"countersign.example/countersign/internal/keys"
)

func FuzzParseCursor(f *testing.F) {
	f.Add([]byte(`{"o":{"At":5,"Handle":"0a"},"f":7}`))
	f.Add([]byte(`{"f":-1}`))
	set, err := keys.Generate()
	if err != nil {
		f.Fatal(err)
	}
	tenant := &Tenant{store: &Store{options: Options{Keys: set}}}
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, text := range []string{string(raw), base64.RawURLEncoding.EncodeToString(raw), set.Seal(raw)} {
			if _, err := tenant.parseCursor(text); err != nil && !errors.Is(err, ErrBadCursor) {
				t.Fatal(err)
			}
		}
	})
}
