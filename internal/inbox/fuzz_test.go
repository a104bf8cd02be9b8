package inbox

import (
	"net/url"
	"testing"
)

// A page to return to after sign-in must never name another site.
func FuzzAProjectPageIsLocal(f *testing.F) {
	for _, seed := range []string{"/queue/acme/billing?tier=high", "//example.com/acme/billing", `/\example.com/a/b`, "/r/acme/billing/0a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if _, ours := projectPage(path); ours {
			if u, err := url.Parse(path); err == nil && (u.Host != "" || u.Scheme != "") {
				t.Fatalf("it leads to %s", u)
			}
		}
	})
}
