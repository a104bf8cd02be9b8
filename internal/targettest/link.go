package targettest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/connectors/conformance"
)

// Faults of a Link. Each cuts the client off while the server sees nothing wrong.
const (
	// DelayCommit delivers COMMIT only when Deliver is called.
	DelayCommit conformance.Fault = 200 + iota
	// LoseCommit never delivers COMMIT.
	LoseCommit
)

// Link is a network path to PostgreSQL whose faults strike when an effect's COMMIT passes.
type Link struct {
	faults
	address string
	deliver chan struct{}
}

func newLink(t testing.TB, server string) *Link {
	t.Helper()
	l := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	link := &Link{address: l.Addr().String(), deliver: make(chan struct{})}
	link.stop = func() {
		_ = l.Close()
		cancel()
	}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go link.carry(ctx, client, server)
		}
	}()
	return link
}

// Deliver lets a delayed COMMIT reach the server.
func (l *Link) Deliver() { close(l.deliver) }

// gate passes bytes on while it is open, and swallows them after that.
type gate struct {
	io.Writer
	ctx  context.Context
	shut atomic.Bool
}

func (g *gate) Write(p []byte) (int, error) {
	if g.shut.Load() || g.ctx.Err() != nil {
		return len(p), nil
	}
	return g.Writer.Write(p)
}

func (l *Link) carry(ctx context.Context, client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	answers := &gate{Writer: client, ctx: ctx}
	go func() {
		_, _ = io.Copy(answers, server)
		_ = client.Close()
	}()
	for buf := make([]byte, 32<<10); ; {
		n, err := client.Read(buf)
		if err != nil {
			return
		}
		// Only an effect's COMMIT travels without its BEGIN.
		if bytes.Contains(buf[:n], []byte("COMMIT\x00")) && !bytes.Contains(buf[:n], []byte("BEGIN")) {
			if fault := l.strike(); fault != conformance.Healthy {
				answers.shut.Store(true)
				l.spoil(ctx, fault, client, func() { _, _ = server.Write(buf[:n]) })
				return
			}
		}
		if _, err := server.Write(buf[:n]); err != nil {
			return
		}
	}
}

func (l *Link) spoil(ctx context.Context, fault conformance.Fault, client net.Conn, commit func()) {
	if fault == conformance.LoseAnswer || fault == conformance.Stall {
		commit()
	}
	if fault == conformance.Stall {
		_, _ = client.Read(make([]byte, 1))
	}
	_ = client.Close()
	if fault == DelayCommit {
		select {
		case <-l.deliver:
			commit()
		case <-ctx.Done():
		}
	}
	<-ctx.Done()
}
