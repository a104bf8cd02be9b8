package httpcheck

import (
	"net/http"
	"strings"
	"testing"
)

func FuzzNextLink(f *testing.F) {
	f.Add(`</a?page=1>; rel="prev", </a?page=3>; title="x, <y>"; rel="next last"`)
	f.Fuzz(func(t *testing.T, header string) {
		link := nextLink(http.Header{"Link": {header}})
		if link != "" && (!strings.Contains(header, "<"+link+">") || !strings.Contains(strings.ToLower(header), "next")) {
			t.Fatalf("it gave %q", link)
		}
	})
}
