// Package stream is the part of JetStream that the log and the KV index share:
// reads answered by the leader, acknowledged publishes, atomic batches and
// ordered following. It uses direct get only where no lagging replica could answer.
package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrNoMessage means that the leader holds no such message.
	ErrNoMessage = errors.New("no such message")
	// ErrNoStream means that the stream does not exist.
	ErrNoStream = errors.New("no such stream")
	// ErrUnreachable means that the request reached no stream, so it changed nothing.
	ErrUnreachable = errors.New("JetStream cannot be reached; check that the NATS server is running and has a leader")
)

// answerTimeout bounds the wait for one reply. A lost request is tried again sooner than a caller gives up.
const answerTimeout = 3 * time.Second

// Stream names one stream on one connection.
type Stream struct {
	Conn *nats.Conn
	Name string
}

// Message is a stored message. Header is nil if the stored header is malformed.
type Message struct {
	Subject string
	Seq     uint64
	Header  nats.Header
	Data    []byte
}

type getRequest struct {
	Seq     uint64 `json:"seq,omitzero"`
	LastFor string `json:"last_by_subj,omitzero"`
	NextFor string `json:"next_by_subj,omitzero"`
}

// Get reads the message at seq.
func (s Stream) Get(ctx context.Context, seq uint64) (Message, error) {
	return s.get(ctx, getRequest{Seq: seq})
}

// Last reads the last message on a subject.
func (s Stream) Last(ctx context.Context, subject string) (Message, error) {
	return s.get(ctx, getRequest{LastFor: subject})
}

// Next reads the first message after a sequence whose subject matches the filter.
func (s Stream) Next(ctx context.Context, filter string, after uint64) (Message, error) {
	return s.get(ctx, getRequest{NextFor: filter, Seq: after + 1})
}

// Scan visits the messages that match the filter after a sequence, until visit
// returns false. It costs a request for each, and makes no consumer.
func (s Stream) Scan(ctx context.Context, filter string, after uint64, visit func(Message) bool) error {
	for {
		m, err := s.Next(ctx, filter, after)
		if errors.Is(err, ErrNoMessage) {
			return nil
		}
		if err != nil || !visit(m) {
			return err
		}
		after = m.Seq
	}
}

func (s Stream) get(ctx context.Context, request getRequest) (Message, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Message{}, err
	}
	var reply struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Subject string `json:"subject"`
			Seq     uint64 `json:"seq"`
			Header  []byte `json:"hdrs"`
			Data    []byte `json:"data"`
		} `json:"message"`
	}
	if err := s.read(ctx, "STREAM.MSG.GET.", body, &reply, &reply.Error); err != nil {
		return Message{}, err
	}
	m := reply.Message
	return Message{Subject: m.Subject, Seq: m.Seq, Header: parseHeader(m.Header), Data: m.Data}, nil
}

// Info reads the stream's config and state.
func (s Stream) Info(ctx context.Context) (jetstream.StreamInfo, error) {
	js, err := jetstream.New(s.Conn)
	if err != nil {
		return jetstream.StreamInfo{}, err
	}
	if !s.Conn.IsConnected() {
		return jetstream.StreamInfo{}, ErrUnreachable
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	found, err := js.Stream(ctx, s.Name)
	if err != nil {
		return jetstream.StreamInfo{}, translate(err)
	}
	return *found.CachedInfo(), nil
}

// Subjects lists the subjects that match a filter. Unlike Scan, it makes the server read no message.
func (s Stream) Subjects(ctx context.Context, filter string) ([]string, error) {
	var subjects []string
	for {
		body, err := json.Marshal(struct {
			Filter string `json:"subjects_filter"`
			Offset int    `json:"offset"`
		}{filter, len(subjects)})
		if err != nil {
			return nil, err
		}
		var reply struct {
			Error *jetstream.APIError `json:"error"`
			Total int                 `json:"total"`
			State struct {
				Subjects map[string]uint64 `json:"subjects"`
			} `json:"state"`
		}
		if err := s.read(ctx, "STREAM.INFO.", body, &reply, &reply.Error); err != nil {
			return nil, err
		}
		subjects = append(subjects, slices.Sorted(maps.Keys(reply.State.Subjects))...)
		if len(subjects) >= reply.Total || len(reply.State.Subjects) == 0 {
			return subjects, nil
		}
	}
}

// Ensure creates the stream unless it exists. It never changes an existing one.
func (s Stream) Ensure(ctx context.Context, config jetstream.StreamConfig) error {
	if _, err := s.Info(ctx); !errors.Is(err, ErrNoStream) {
		return err
	}
	js, err := jetstream.New(s.Conn)
	if err != nil {
		return err
	}
	config.Name = s.Name
	if _, err = js.CreateStream(ctx, config); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("create stream %s: %w", s.Name, err)
	}
	return nil
}

// Erase overwrites a message on disk. A message that is already gone is no error.
func (s Stream) Erase(ctx context.Context, seq uint64) error {
	var reply struct {
		Error *jetstream.APIError `json:"error"`
	}
	err := s.read(ctx, "STREAM.MSG.DELETE.", fmt.Appendf(nil, `{"seq":%d}`, seq), &reply, &reply.Error)
	if err == nil {
		return nil
	}
	// The server words "already gone" in several ways, so ask it plainly.
	if _, gone := s.Get(ctx, seq); errors.Is(gone, ErrNoMessage) {
		return nil
	}
	return fmt.Errorf("erase message %d of %s: %w", seq, s.Name, err)
}

// readPatience is how long a request that is safe to repeat waits out an election or a reconnect.
const readPatience = 5 * time.Second

func (s Stream) read(ctx context.Context, api string, body []byte, reply any, refusal **jetstream.APIError) error {
	request := &nats.Msg{Subject: jetstream.DefaultAPIPrefix + api + s.Name, Data: body}
	retry := Retry{Patience: readPatience}
	for {
		*refusal = nil
		err := s.ask(ctx, request, reply, refusal)
		if err == nil || errors.Is(err, ErrNoMessage) || errors.Is(err, ErrNoStream) || Refused(err) {
			return err
		}
		if !retry.Wait(ctx) {
			return fmt.Errorf("read stream %s: %w", s.Name, err)
		}
	}
}

// ask makes one request and decodes its reply, whose error member is refusal.
func (s Stream) ask(ctx context.Context, request *nats.Msg, reply any, refusal **jetstream.APIError) error {
	// The client would buffer the request and deliver it at some later time.
	if !s.Conn.IsConnected() {
		return ErrUnreachable
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := s.Conn.RequestMsgWithContext(ctx, request)
	if err == nil {
		err = json.Unmarshal(answer.Data, reply)
	}
	if err == nil && *refusal != nil {
		err = *refusal
	}
	return translate(err)
}
