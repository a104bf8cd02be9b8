package httpcall

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/internal/bind"
)

func FuzzAValueStaysInItsPlaceInAURL(f *testing.F) {
	for _, seed := range []string{"1042", "a/b", "..", "a/../..", "%2e%2e", "?x=1#y", "@other", " é\n"} {
		f.Add(seed)
	}
	endpoint, err := Request{URL: "http://127.0.0.1/orders/{action}/refund?q={action}&z=1"}.Compile(bind.Names(), "GET")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, value string) {
		action, _ := json.Marshal(value)
		m, err := endpoint.Fill(bind.Effect(connectors.Effect{Action: action}))
		if err != nil {
			return
		}
		segments, query := strings.Split(m.URL.EscapedPath(), "/"), m.URL.Query()
		decoded, _ := url.PathUnescape(segments[2])
		if m.URL.Host != "127.0.0.1" || len(segments) != 4 || decoded != value || path.Clean(m.URL.Path) != m.URL.Path || len(query) != 2 || query.Get("q") != value {
			t.Errorf("%q gave %s", value, m.URL)
		}
	})
}
