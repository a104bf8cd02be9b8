//go:build unix && !race

package chaos_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign.example/countersign/test/chaos/check"
)

// kind is an action kind, named for how its target and its verifier behave.
type kind struct {
	// verifier is "truthful", or the answer that it always gives: "absent" or "unknown".
	verifier string
	dedupes  bool
	// use sets apart the kinds that the caller runs ("caller") and that get paused ("guarded").
	use string
}

func (k kind) String() string {
	target := map[bool]string{false: "plain", true: "idempotent"}[k.dedupes]
	return strings.TrimPrefix(k.use+"-"+k.verifier+"-"+target, "-")
}

func (k kind) truthful() bool { return k.verifier == "truthful" }

// cells crosses the verifiers with the targets.
func cells(use string) (all []kind) {
	for _, verifier := range []string{"truthful", "absent", "unknown"} {
		all = append(all, kind{verifier, false, use}, kind{verifier, true, use})
	}
	return all
}

var guarded = kind{"truthful", false, "guarded"}

// Amounts, by what the rules make of them.
const (
	allowed  = 10
	reviewed = 500
	// fleeting expires, and may be purged, after a second.
	fleeting = 9000
)

func configFor(targetURL string) string {
	var actions, targets strings.Builder
	for _, k := range slices.Concat(cells(""), cells("caller"), []kind{guarded}) {
		runBy, call, window := "worker", fmt.Sprintf(`http: {url: "%s/%s"},`, targetURL, k), ""
		if k.use == "caller" {
			runBy, call = "caller", ""
		}
		if k.dedupes {
			window = "dedupe_window: 1h,"
		}
		fmt.Fprintf(&actions, `
            %s: {run_by: %s, rules: [
              {when: "action.amount == %d", then: allow}, {when: "action.amount == %d", then: review, tier: brief}, {then: review, tier: two}]}`,
			k, runBy, allowed, fleeting)
		fmt.Fprintf(&targets, `
          %s: {timeout: 2s, lag: 100ms, backoff: 20ms, max_attempts: 8, %s %s verify: {http: {
            url: "%s/%s/{effect_id}", present: "status == 200 && body.amount == action.amount", absent: "status == 404"}}}`,
			k, window, call, targetURL, k)
	}
	return fmt.Sprintf(`
tenants:
  acme:
    projects:
      billing:
        principals:
          agent:  {roles: [requester, executor]}
          editor: {roles: [reviewer]}
          ann:    {roles: [reviewer]}
          bob:    {roles: [reviewer]}
          cat:    {roles: [reviewer]}
          ops:    {roles: [operator, auditor, admin]}
        policy:
          tiers:
            two:   {quorum: 2, expires: 1h}
            brief: {quorum: 2, expires: 1s, retention: 1s}
          actions:%s
        targets:%s
`, &actions, &targets)
}

// Moods, which an action carries, say how the target treats it.
const (
	obliging = "obliging"
	// slow acts and answers late, which widens the window for a kill.
	slow     = "slow"
	refusing = "refusing"
	// hiding acts and answers 500; dropping answers the first call with 503 and does not act on it.
	hiding   = "hiding"
	dropping = "dropping"
)

// target is the outside world, and keeps its own record of it.
type target struct {
	*httptest.Server
	now func() time.Duration

	mu             sync.Mutex
	requests       []check.Request
	done           map[string]string
	calls, absents map[string]int
	// ambushes run, by key, when a call has arrived and before it is answered.
	ambushes map[string]ambush
}

type ambush struct {
	acts   bool
	spring func()
}

func newTarget(c *cluster) *target {
	t := &target{now: c.now, done: map[string]string{}, calls: map[string]int{}, absents: map[string]int{}, ambushes: map[string]ambush{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{kind}", t.call)
	mux.HandleFunc("GET /{kind}/{key}", t.lookup)
	t.Server = httptest.NewServer(mux)
	c.t.Cleanup(t.Close)
	return t
}

func (t *target) call(w http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return // The caller died before it had asked for anything.
	}
	key, body := r.Header.Get("Idempotency-Key"), string(data)
	is := func(mood string) bool { return strings.Contains(body, mood) }
	t.mu.Lock()
	ambush, ambushed := t.ambushes[key]
	delete(t.ambushes, key)
	status, acts := http.StatusCreated, !ambushed || ambush.acts
	switch t.calls[key]++; {
	case is(refusing):
		status, acts = http.StatusBadRequest, false
	case is(dropping) && t.calls[key] == 1:
		status, acts = http.StatusServiceUnavailable, false
	case is(hiding) && t.calls[key] == 1:
		status = http.StatusInternalServerError
	}
	if acts = acts && (t.done[key] == "" || !strings.HasSuffix(r.PathValue("kind"), "idempotent")); acts {
		t.done[key] = body
	}
	t.requests = append(t.requests, check.Request{Key: key, Body: body, At: t.now(), Acted: acts, Absents: t.absents[key]})
	t.mu.Unlock()
	if ambushed {
		ambush.spring()
	}
	if is(slow) {
		time.Sleep(400 * time.Millisecond)
	}
	w.WriteHeader(status)
}

func (t *target) lookup(w http.ResponseWriter, r *http.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch kind, key := r.PathValue("kind"), r.PathValue("key"); {
	case strings.Contains(kind, "unknown"):
		w.WriteHeader(http.StatusTooManyRequests)
	case strings.Contains(kind, "absent") || t.done[key] == "":
		t.absents[key]++
		w.WriteHeader(http.StatusNotFound)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, t.done[key])
	}
}

func (t *target) ambush(key string, a ambush) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ambushes[key] = a
}

func (t *target) acted(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.done[key] != ""
}

func (t *target) record() []check.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}
