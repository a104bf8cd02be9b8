// Package sensitive defines where a sensitive view comes from. Countersign records
// the access before it reads the source, and stores none of the content.
package sensitive

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/events"
)

// Request asks for the content behind one operation, for an access that is on record.
type Request struct {
	events.Scope
	ID        string               `json:"id"`
	Kind      string               `json:"kind"`
	Source    events.SourceReceipt `json:"source_receipt,omitzero"`
	Subjects  []string             `json:"subjects,omitempty"`
	Actor     string               `json:"actor"`
	Purpose   string               `json:"purpose"`
	ExpiresAt time.Time            `json:"expires_at"`
}

// Source is a host's store of sensitive content. It must be safe for concurrent use.
type Source interface {
	Read(ctx context.Context, request Request) (jsontext.Value, error)
}

// Func makes a function a Source.
type Func func(ctx context.Context, request Request) (jsontext.Value, error)

// Read implements Source.
func (f Func) Read(ctx context.Context, request Request) (jsontext.Value, error) {
	return f(ctx, request)
}

// Reply is what a service answers on NATS. Without content, the view fails.
type Reply struct {
	Content jsontext.Value `json:"content"`
}

// OverNATS is a Source that sends each Request to a subject and expects a Reply.
func OverNATS(conn *nats.Conn, subject string) Source {
	return Func(func(ctx context.Context, request Request) (jsontext.Value, error) {
		body, err := json.Marshal(request)
		if err != nil {
			return nil, err
		}
		msg, err := conn.RequestWithContext(ctx, subject, body)
		if err != nil {
			return nil, err
		}
		var reply Reply
		if json.Unmarshal(msg.Data, &reply) != nil || len(reply.Content) == 0 {
			return nil, errors.New("the source's reply has no content")
		}
		return reply.Content, nil
	})
}
