package httpcall

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/internal/broker/brokertest"
)

// warmPool has made one request, and holds its connection.
func warmPool(t *testing.T) (p *pool, server *httptest.Server, send func() error, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	t.Cleanup(server.Close)
	origin, _ := url.Parse(server.URL)
	p = newPool(origin, nil)
	t.Cleanup(p.close)
	send = func() error {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		_, err := p.exchange(req)
		return err
	}
	if err := send(); err != nil {
		t.Fatal(err)
	}
	return p, server, send, requests
}

func (p *pool) idleNow() []*connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]*connection(nil), p.idle...)
}

func TestAConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	p, server, send, requests := warmPool(t)
	c := p.idleNow()[0]
	server.CloseClientConnections()
	brokertest.Eventually(t, "the close is noticed", func() bool { return c.Err() != nil })
	if err := send(); err != nil || requests.Load() != 2 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	p, _, _, _ := warmPool(t)
	c := p.idleNow()[0]
	brokertest.Eventually(t, "the idle connection is closed", func() bool { return c.Err() != nil && len(p.idleNow()) == 0 })
}

func TestAFailureBeforeTheFirstByteIsNotSentAndStaysSo(t *testing.T) {
	p, server, _, requests := warmPool(t)
	c := p.idleNow()[0]
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
	req.Header.Set("X-Bad", "a\nb")
	if _, err := p.exchange(req); !errors.Is(err, ErrNotSent) {
		t.Errorf("got %v", err)
	}
	if c.wire.state.Load() != sealed || requests.Load() != 1 {
		t.Error("the connection can still be written to")
	}
}
