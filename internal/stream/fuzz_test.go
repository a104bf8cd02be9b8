package stream

import (
	"slices"
	"strings"
	"testing"
)

// What the parser shows must stand in the bytes as a line of its own, which is how the server finds a header.
func FuzzParseHeader(f *testing.F) {
	f.Add("NATS/1.0\r\n" + HeaderAfter + ": 7\r\nA: b: c\r\n\r\n")
	f.Add("NATS/1.0\r\nA: b\n" + HeaderAfter + ": 7\r\n\r\n")
	f.Fuzz(func(t *testing.T, raw string) {
		for name, values := range parseHeader([]byte(raw)) {
			if slices.ContainsFunc(values, func(value string) bool { return !strings.Contains(raw, "\r\n"+name+": "+value+"\r\n") }) {
				t.Fatalf("it shows %q: %q", name, values)
			}
		}
	})
}
