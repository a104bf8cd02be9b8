// Package natscall is the connector for a service of your own, in any language,
// that answers requests on a NATS subject.
//
// One call is one request. The reply is an events.Result in JSON. No reply, or
// one that names no outcome, is an unknown outcome.
package natscall

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/invalid"
)

// SubjectRoot starts every subject of an outside service. Keeping to it means
// that a target's config cannot aim an action at the log or at a command.
const SubjectRoot = "countersign.ext."

var subjectTail = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

// Config names the subject on which a service answers. The connector and the verifier share it.
type Config struct {
	Subject string `yaml:"subject"`
}

// Validate checks the config.
func (c Config) Validate() error {
	tail, ok := strings.CutPrefix(c.Subject, SubjectRoot)
	if !ok || !subjectTail.MatchString(tail) {
		return invalid.At(fmt.Errorf("write a subject below %s with no wildcard, like %stickets.create", SubjectRoot, SubjectRoot), "subject")
	}
	if first, _, _ := strings.Cut(tail, "."); first == "authority" || first == "source" {
		return invalid.At(fmt.Errorf("%s%s is reserved; choose another name", SubjectRoot, first), "subject")
	}
	return nil
}

// ErrNotSent marks a request that no service can have received.
var ErrNotSent = errors.New("the request reached no service")

// Service is the far end of one subject.
type Service struct {
	conn    *nats.Conn
	subject string
}

// Open checks the config and binds it to a connection.
func (c Config) Open(conn *nats.Conn) (Service, error) {
	if conn == nil {
		return Service{}, errors.New("this process has no NATS connection for outside services")
	}
	return Service{conn, c.Subject}, c.Validate()
}

// Ask makes one request and gives the reply's body.
func (s Service) Ask(ctx context.Context, request []byte) ([]byte, error) {
	// A client that is reconnecting would buffer the request and deliver it at any later time.
	if ctx.Err() != nil || !s.conn.IsConnected() {
		return nil, ErrNotSent
	}
	reply, err := s.conn.RequestWithContext(ctx, s.subject, request)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrMaxPayload) {
		return nil, errors.Join(ErrNotSent, err)
	}
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}

// Request is what the service receives.
type Request struct {
	connectors.Effect
	// Deadline is when the worker stops waiting. A service must not start the effect after it.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Connector calls one service.
type Connector struct{ service Service }

// New checks the config.
func New(config Config, conn *nats.Conn) (*Connector, error) {
	service, err := config.Open(conn)
	if err != nil {
		return nil, err
	}
	return &Connector{service}, nil
}

// Address implements connectors.Addresser.
func (c *Connector) Address() string { return "nats:" + c.service.subject }

// Call implements connectors.Connector.
func (c *Connector) Call(ctx context.Context, effect connectors.Effect) events.Result {
	deadline, _ := ctx.Deadline()
	request, err := json.Marshal(Request{effect, deadline.UTC()}, events.Verbatim)
	if err != nil {
		return connectors.NotSent(connectors.ClassBadAction)
	}
	reply, err := c.service.Ask(ctx, request)
	switch {
	case errors.Is(err, ErrNotSent):
		return connectors.NotSent(connectors.ClassUnreachable)
	case err != nil:
		return connectors.Unanswered(ctx, err)
	}
	var result events.Result
	if word, intact := Decode(reply, &result, "outcome"); !intact {
		result = events.Result{Outcome: events.OutcomeKind(word), Dropped: true}
	}
	if !result.Outcome.Valid() {
		return events.Result{Outcome: events.UnknownOutcome, Class: connectors.ClassUnclearAnswer}
	}
	return result
}

// Decode reads a reply. If that is JSON but has a member of the wrong type, it
// is not intact, and word is still the text of the member that decides.
func Decode[T any](reply []byte, into *T, decisive string) (word string, intact bool) {
	err := json.Unmarshal(reply, into)
	if _, wrongType := errors.AsType[*json.SemanticError](err); wrongType && jsontext.Value(reply).IsValid() {
		return bind.MemberText(reply, decisive), false
	}
	return "", err == nil
}
