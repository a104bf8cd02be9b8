package targettest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
)

// Refunds is an HTTP target that does not deduplicate. POST /refunds stores the
// body under its Idempotency-Key, and GET /refunds/<key> gives it back.
type Refunds struct {
	faults
	Server *httptest.Server

	mu      sync.Mutex
	stored  map[events.Digest][]string
	clients map[string]bool
	reused  bool
}

// NewRefunds starts the target. Each of wrap is put around its handler.
func NewRefunds(t testing.TB, wrap ...func(http.Handler) http.Handler) *Refunds {
	t.Helper()
	r := &Refunds{stored: map[events.Digest][]string{}, clients: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/refunds", r.create)
	mux.HandleFunc("GET /refunds/{key}", r.show)
	var handler http.Handler = mux
	for _, w := range wrap {
		handler = w(handler)
	}
	r.Server = Serve(t, handler)
	r.stop = r.Server.Close
	return r
}

// Config is the target's entry in a config, without its braces, so that settings can be added.
func (r *Refunds) Config() string {
	return fmt.Sprintf(`http: {url: "%[1]s/refunds"}, verify: {http: {url: "%[1]s/refunds/{effect_id}", `+
		`present: "status == 200 && body.amount == action.amount", absent: "status == 404"}}`, r.Server.URL)
}

// Count is how often the effect was carried out.
func (r *Refunds) Count(id events.Digest) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.stored[id])
}

// Reused reports whether the last call came on a connection that had carried an earlier one.
func (r *Refunds) Reused() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reused
}

func (r *Refunds) create(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	fault := r.strike()
	if fault == conformance.Refuse {
		Answer(http.StatusPaymentRequired, `{"error":{"code":"declined","message":"No."}}`)(w, req)
		return
	}
	id := events.Digest(req.Header.Get("Idempotency-Key"))
	r.mu.Lock()
	r.stored[id] = append(r.stored[id], string(body))
	r.reused, r.clients[req.RemoteAddr] = r.clients[req.RemoteAddr], true
	r.mu.Unlock()
	finish(fault, Answer(http.StatusCreated, `{"id":"re_1"}`))(w, req)
}

// finish answers for an effect that has happened, unless the fault gets in the way.
func finish(fault conformance.Fault, answer http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if fault == conformance.Stall {
			<-req.Context().Done()
		}
		if fault != conformance.Healthy {
			panic(http.ErrAbortHandler)
		}
		answer(w, req)
	}
}

func (r *Refunds) show(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	stored := r.stored[events.Digest(req.PathValue("key"))]
	r.mu.Unlock()
	if len(stored) == 0 {
		http.NotFound(w, req)
		return
	}
	Answer(http.StatusOK, stored[0])(w, req)
}
