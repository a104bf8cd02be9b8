package broker

import (
	"net"
	"sync"
	"time"
)

// spoolBytes is how much may wait for the server before a write waits too.
const spoolBytes = 1 << 20

// spool gives an in-process connection the send buffer that a socket has. The client
// holds its one lock while it writes, so on a bare pipe every tenant would wait
// whenever the server does.
type spool struct {
	net.Conn

	mu      sync.Mutex
	changed *sync.Cond
	waiting []byte
	err     error
}

func newSpool(conn net.Conn) *spool {
	s := &spool{Conn: conn}
	s.changed = sync.NewCond(&s.mu)
	go s.send()
	return s
}

func (s *spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && len(s.waiting) >= spoolBytes {
		s.changed.Wait()
	}
	if s.err != nil {
		return 0, s.err
	}
	s.waiting = append(s.waiting, p...)
	s.changed.Broadcast()
	return len(p), nil
}

// SetWriteDeadline does nothing: a server in this process either reads or closes.
func (*spool) SetWriteDeadline(time.Time) error { return nil }

// Close lets what has been written reach the server.
func (s *spool) Close() error {
	s.fail(net.ErrClosed)
	return s.SetReadDeadline(time.Now())
}

func (s *spool) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	s.changed.Broadcast()
}

func (s *spool) send() {
	defer func() { _ = s.Conn.Close() }()
	for chunk := s.swap(nil); len(chunk) > 0; chunk = s.swap(chunk) {
		if _, err := s.Conn.Write(chunk); err != nil {
			s.fail(err)
			return
		}
	}
}

// swap trades a sent buffer for the next, which is empty only at the end.
func (s *spool) swap(sent []byte) (next []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && len(s.waiting) == 0 {
		s.changed.Wait()
	}
	next, s.waiting = s.waiting, sent[:0]
	s.changed.Broadcast()
	return next
}
