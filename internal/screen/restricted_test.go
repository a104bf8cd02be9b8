package screen

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOnePassFindsWhatEveryPatternWould(t *testing.T) {
	for _, s := range shapes {
		secret := rapid.StringMatching(s.pattern.String())
		rapid.Check(t, func(t *rapid.T) {
			whole := secret.Draw(t, "secret")
			noise := rapid.SampledFrom([]string{"", " ", "é", "_-", s.marker, s.marker[1:]})
			text := noise.Draw(t, "before") + whole[:len(whole)-rapid.IntRange(0, 1).Draw(t, "cut")] + noise.Draw(t, "after")
			want := slices.ContainsFunc(shapes[:], func(s shape) bool { return s.pattern.MatchString(text) })
			if got := restrictedValue(text) != nil; got != want && !strings.Contains(text, "://") {
				t.Fatalf("%q: refused is %t", text, got)
			}
		})
	}
}
