package stream

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Local is a server in this process that can say who else is there.
type Local interface {
	nats.InProcessConnProvider
	// Alone reports that only one connection can reach the streams.
	Alone() bool
	// Listens reports whether anyone subscribes to the subject.
	Listens(subject string) bool
}

// Unheard reports that a message on the subject would reach nobody. False proves nothing.
func Unheard(conn *nats.Conn, subject string) bool {
	server, local := conn.Opts.InProcessServer.(Local)
	return local && !server.Listens(subject)
}

// Alone reports that, at this moment, no other connection can write to the stream. False proves nothing.
func (s Stream) Alone() bool {
	server, local := s.Conn.Opts.InProcessServer.(Local)
	return local && server.Alone()
}

// LastIs reports, more cheaply than Last, that a subject's last message is
// at seq. False proves nothing. It asks by direct get, and so only a server in this
// process, which has no replicas to lag. The stream must allow direct get.
func (s Stream) LastIs(ctx context.Context, subject string, seq uint64) bool {
	if s.Conn.Opts.InProcessServer == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	last, err := s.Conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"DIRECT.GET."+s.Name+"."+subject, nil)
	if err != nil {
		return false
	}
	// A publisher could have stored a header of the same name; then there are two.
	values := last.Header.Values(jetstream.SequenceHeader)
	return len(values) == 1 && values[0] == strconv.FormatUint(seq, 10)
}
