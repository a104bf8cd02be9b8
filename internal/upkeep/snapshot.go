package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/internal/stream"
)

// The client library leaves JetStream's snapshots out, so this file speaks their protocol.

const (
	chunkSize = 128 << 10
	// serverPatience bounds each step, of which the first checks and the last indexes the whole stream.
	serverPatience = 10 * time.Minute
)

// streamImage is what the server says of a snapshot, and wants to be told again to restore it.
type streamImage struct {
	Config map[string]jsontext.Value `json:"config"`
	State  jsontext.Value            `json:"state"`
}

type apiReply struct {
	streamImage
	Error   *jetstream.APIError `json:"error"`
	Deliver string              `json:"deliver_subject"`
}

func (s *Session) request(ctx context.Context, subject string, body []byte) (reply apiReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	m, err := s.conn.RequestWithContext(ctx, subject, body)
	if err == nil && len(m.Data) > 0 {
		err = json.Unmarshal(m.Data, &reply)
	}
	if err == nil && reply.Error != nil {
		err = reply.Error
	}
	return reply, err
}

func (s *Session) download(ctx context.Context, name string, w io.Writer) (streamImage, error) {
	chunks, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return streamImage{}, err
	}
	defer chunks.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	body := fmt.Appendf(nil, `{"deliver_subject":%q,"no_consumers":true,"jsck":true}`, chunks.Subject)
	reply, err := s.request(ctx, jetstream.DefaultAPIPrefix+"STREAM.SNAPSHOT."+name, body)
	reconnects := s.conn.Stats().Reconnects
	for done := uint64(0); err == nil; {
		var m *nats.Msg
		if m, err = nextChunk(ctx, chunks); err != nil {
			break
		}
		if len(m.Data) == 0 {
			if status := m.Header.Get("Status"); status != "" && status != "204" {
				err = fmt.Errorf("the server gave up: %s", m.Header.Get("Description"))
			} else if reconnects != s.conn.Stats().Reconnects {
				err = errors.New("the connection broke, so parts may be missing")
			}
			break
		}
		if _, err = w.Write(m.Data); err == nil && m.Reply != "" {
			err = m.Respond(nil)
		}
		done += uint64(len(m.Data))
		s.Progress("bytes of "+name+" saved", done, 0)
	}
	return reply.streamImage, err
}

func nextChunk(ctx context.Context, chunks *nats.Subscription) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return chunks.NextMsgWithContext(ctx)
}

func (s *Session) upload(ctx context.Context, name string, image streamImage, r io.Reader, size uint64) error {
	body, err := json.Marshal(image)
	if err != nil {
		return err
	}
	started, err := s.request(ctx, jetstream.DefaultAPIPrefix+"STREAM.RESTORE."+name, body)
	chunk := make([]byte, chunkSize)
	for done, n := uint64(0), 1; err == nil && n > 0; {
		if n, err = r.Read(chunk); err != nil && !errors.Is(err, io.EOF) {
			break
		}
		// The empty chunk at the end is answered when the stream is ready.
		err = s.deliver(ctx, started.Deliver, chunk[:n])
		done += uint64(n) //nolint:gosec // A length is not negative.
		s.Progress("bytes of "+name+" restored", done, size)
	}
	return err
}

// deliver sends a chunk again if nobody took it: in a cluster, the server that
// restores may name its subject before ours has heard that it listens there.
func (s *Session) deliver(ctx context.Context, subject string, chunk []byte) error {
	for retry := (stream.Retry{Patience: electionPatience}); ; {
		if _, err := s.request(ctx, subject, chunk); !errors.Is(err, nats.ErrNoResponders) || !retry.Wait(ctx) {
			return err
		}
	}
}
