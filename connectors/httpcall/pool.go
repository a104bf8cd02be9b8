package httpcall

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxIdle is below the keep-alive time of common servers (gunicorn 2 s, Node and
// Apache 5 s). A request that crosses the server's close would be an unknown outcome.
const maxIdle = time.Second

// ErrNotSent marks a failure before the first byte of the request was written.
var ErrNotSent = errors.New("the request was not sent")

// pool keeps connections to one origin alive. It stands in for the pool of
// http.Transport, which resends a request when a reused connection breaks.
// It speaks only HTTP/1.1, where one connection carries one request at a time,
// so every byte written belongs to a known request.
type pool struct {
	transport       *http.Transport
	scheme, address string

	mu     sync.Mutex
	idle   []*connection // Oldest first.
	sweep  *time.Timer
	closed bool
}

type connection struct {
	*http.ClientConn
	wire      *wire
	idleSince time.Time
}

type wireState = int32

const (
	quiet wireState = iota
	written
	sealed
)

// wire knows whether anything was written since the request began.
type wire struct {
	net.Conn
	state atomic.Int32
}

func (w *wire) Write(p []byte) (int, error) {
	if !w.state.CompareAndSwap(quiet, written) && w.state.Load() == sealed {
		return 0, net.ErrClosed
	}
	return w.Conn.Write(p)
}

// seal reports whether the wire is still quiet, and if so keeps it that way:
// the transport writes from a goroutine that can outlive a failed round trip.
func (w *wire) seal() bool { return w.state.CompareAndSwap(quiet, sealed) }

type wireKey struct{}

func newPool(origin *url.URL, tlsConfig *tls.Config) *pool {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &pool{scheme: origin.Scheme, address: hostPort(origin), transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		Protocols:              &protocols,
		TLSClientConfig:        tlsConfig,
		MaxResponseHeaderBytes: 256 << 10,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			w, ok := ctx.Value(wireKey{}).(*wire)
			if !ok {
				return nil, errors.New("dial from outside the pool")
			}
			var err error
			if w.Conn, err = new(net.Dialer).DialContext(ctx, network, address); err != nil {
				return nil, err
			}
			return w, nil
		},
	}}
}

func hostPort(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}

// exchange writes the request once, on one connection, and reads the answer.
func (p *pool) exchange(req *http.Request) (Response, error) {
	c, err := p.take(req.Context())
	if err != nil {
		return Response{}, errors.Join(ErrNotSent, err)
	}
	c.wire.state.Store(quiet)
	resp, err := c.RoundTrip(req)
	if err != nil {
		if c.wire.seal() {
			err = errors.Join(ErrNotSent, err)
		}
		_ = c.Close()
		return Response{}, err
	}
	defer p.put(c)
	defer func() { _ = resp.Body.Close() }()
	return readResponse(resp), nil
}

func (p *pool) take(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c := p.reuse(); c != nil {
		return c, nil
	}
	w := &wire{}
	conn, err := p.transport.NewClientConn(context.WithValue(ctx, wireKey{}, w), p.scheme, p.address)
	return &connection{ClientConn: conn, wire: w}, err
}

func (p *pool) reuse() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if !c.stale() {
			return c
		}
		go c.discard()
	}
	return nil
}

func (c *connection) stale() bool { return c.Err() != nil || time.Since(c.idleSince) >= maxIdle }

// discard can block on the closing message of TLS, so it never runs under the pool's lock.
func (c *connection) discard() { _ = c.Close() }

func (p *pool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || c.Available() == 0 {
		go c.discard()
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	if p.sweep == nil {
		p.sweep = time.AfterFunc(maxIdle, p.dropStale)
	}
}

func (p *pool) dropStale() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *connection) bool {
		drop := p.closed || c.stale()
		if drop {
			go c.discard()
		}
		return drop
	})
	if p.sweep != nil {
		p.sweep.Stop()
		p.sweep = nil
	}
	if len(p.idle) > 0 {
		p.sweep = time.AfterFunc(maxIdle, p.dropStale)
	}
}

// close drops idle connections. Requests in flight finish, and later ones still work.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.dropStale()
}
