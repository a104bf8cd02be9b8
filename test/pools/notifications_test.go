package pools_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/targettest"
)

func TestANotificationOutlivesTheProcessThatWasSendingIt(t *testing.T) {
	t.Parallel()
	var refused, taken atomic.Value
	var up atomic.Bool
	receiver := targettest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if up.Load() {
			taken.Store(r.Header.Get("webhook-id"))
			return
		}
		refused.Store(r.Header.Get("webhook-id"))
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	d := deploy(t, receiver.URL)
	file, secret := filepath.Join(d.root, config.DefaultFile), filepath.Join(d.root, "secret")
	channel := `        notifications: {hook: {events: [review_needed], webhook: {url: "` + receiver.URL + `", secret: {file: secret}}}}`
	check(t, os.WriteFile(file, append(must(os.ReadFile(file)), channel...), 0o600))
	d.start(keys.Service).http(t) // It has no need of the secret.
	check(t, os.WriteFile(secret, []byte("whsec_"+strings.Repeat("A", 32)), 0o600))
	sender, other := d.start(keys.Projector), d.start(keys.Projector)
	sender.http(t)
	other.http(t)

	d.cli("propose", "refund", "--action", `{"order":"1","amount":4200}`, "--as", "agent")
	eventually(t, "a copy has tried", func() bool {
		sender, other = other, sender
		return strings.Contains(sender.String(), "HTTP 503")
	})
	sender.Kill()
	up.Store(true)
	eventually(t, "the other copy delivers", func() bool { return taken.Load() != nil })
	if taken.Load() != refused.Load() || taken.Load() == "" {
		t.Errorf("the message was %q, and then %q", refused.Load(), taken.Load())
	}
}
