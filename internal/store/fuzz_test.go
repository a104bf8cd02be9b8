package store

import (
	"encoding/base64"
	"errors"
	"testing"
)

func FuzzParseCursor(f *testing.F) {
	f.Add([]byte(`{"o":{"At":5,"Handle":"0a"},"f":7}`))
	f.Add([]byte(`{"f":-1}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, text := range []string{string(raw), base64.RawURLEncoding.EncodeToString(raw)} {
			if _, err := parseCursor(text); err != nil && !errors.Is(err, ErrBadCursor) {
				t.Fatal(err)
			}
		}
	})
}
