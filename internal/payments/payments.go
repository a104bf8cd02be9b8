// Package payments is a small payment server on loopback, for the demo, the
// benchmark and tests. It does not deduplicate, so its count shows every repeat.
package payments

import (
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// Server takes POST /refunds and answers GET /refunds/{key} with the body that it was sent.
type Server struct {
	// URL has no path.
	URL    string
	server *http.Server

	mu       sync.Mutex
	refunds  map[string][]byte
	requests int
}

// Start listens on a free port. If hold is set, it runs after each refund is made and before the reply.
func Start(hold func(*http.Request)) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0") //nolint:noctx // Listening on an IP address does not block.
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + listener.Addr().String(), refunds: map[string][]byte{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /refunds/{key}", s.read)
	mux.HandleFunc("POST /refunds", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, "the body is cut short", http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		s.refunds[r.Header.Get("Idempotency-Key")] = body
		s.requests++
		s.mu.Unlock()
		if hold != nil {
			hold(r)
		}
		w.WriteHeader(http.StatusCreated)
	})
	s.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }() // It returns when Close is called.
	return s, nil
}

func (s *Server) read(w http.ResponseWriter, r *http.Request) {
	body, found := s.Refund(r.PathValue("key"))
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) //nolint:gosec // It is JSON, and a client that has gone needs no answer.
}

// Refund is the body that came with an idempotency key.
func (s *Server) Refund(key string) (body []byte, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, found = s.refunds[key]
	return body, found
}

// Count is how many refunds were made, repeats included.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// Close drops every connection.
func (s *Server) Close() { _ = s.server.Close() }
