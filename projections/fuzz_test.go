package projections

import (
	"strings"
	"testing"
)

func FuzzDecodeRow(f *testing.F) {
	f.Add("open.billing.0a", []byte(`{"seq":7,"status":"pending","voters":["ann"],"timer_at":5}`))
	f.Add("done.billing.completed.0a", []byte(`{"seq":-1}`))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		row, err := DecodeRow("acme", key, value)
		if err == nil && (row.Address.Tenant != "acme" || !strings.HasSuffix(key, "."+row.Address.Handle)) {
			t.Fatalf("the key became %+v", row.Address)
		}
	})
}
