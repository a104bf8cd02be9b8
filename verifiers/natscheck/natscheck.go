// Package natscheck is the verifier for a service of your own, in any language,
// that answers requests on a NATS subject.
//
// The request is a verifiers.Query and the reply an events.Verdict, both in JSON.
// No service, no reply and a reply that names no answer are unknown.
package natscheck

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/connectors/natscall"
	"countersign.example/countersign/events"
	"countersign.example/countersign/verifiers"
)

const version = "nats/1"

// Verifier asks one service.
type Verifier struct{ service natscall.Service }

// New checks the config.
func New(config natscall.Config, conn *nats.Conn) (*Verifier, error) {
	service, err := config.Open(conn)
	if err != nil {
		return nil, err
	}
	return &Verifier{service}, nil
}

// Verify implements verifiers.Verifier.
func (v *Verifier) Verify(ctx context.Context, query verifiers.Query) events.Verdict {
	verdict := v.ask(ctx, query)
	verdict.Verifier = cmp.Or(verdict.Verifier, version)
	return verdict
}

func (v *Verifier) ask(ctx context.Context, query verifiers.Query) events.Verdict {
	request, err := json.Marshal(query, events.Verbatim)
	if err != nil {
		return verifiers.Unsure(verifiers.ReasonBadQuery)
	}
	reply, err := v.service.Ask(ctx, request)
	if err != nil {
		return verifiers.Unsure(verifiers.ReasonUnreachable)
	}
	var verdict events.Verdict
	if word, intact := natscall.Decode(reply, &verdict, "answer"); !intact {
		verdict = events.Verdict{Answer: events.Answer(word)}
	}
	if verdict.Answer != events.Present && verdict.Answer != events.Absent && verdict.Answer != events.Unknown {
		return verifiers.Unsure(verifiers.ReasonUnclearAnswer)
	}
	if !verdict.Evidence.Valid() {
		verdict.Evidence = events.Sum(reply)
	}
	return verdict
}
