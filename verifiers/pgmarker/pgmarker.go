// Package pgmarker is the verifier for effects of the postgres connector.
//
// It says present when the marker row is there and was written for the approved
// action. It says absent only on a primary, and only when no open transaction
// can still commit the effect.
package pgmarker

import (
	"context"
	"errors"

	"countersign.example/countersign/connectors/postgres"
	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/verifiers"
)

const (
	version = "postgres/1"
	// connections is few because each query is one round trip and waits for no lock.
	connections = 4
)

// ReasonStandby is the reason for unknown when the server is a standby and has no marker.
const ReasonStandby = "standby"

// Verifier reads the markers of one database.
type Verifier struct{ db *postgres.Database }

// New checks the settings and reads the password. It makes no connection.
func New(connection postgres.Connection, secrets *secret.Reader) (*Verifier, error) {
	db, err := connection.Open(secrets, connections)
	if err != nil {
		return nil, err
	}
	return &Verifier{db}, nil
}

// Close waits for queries in flight and closes the connections.
func (v *Verifier) Close() { v.db.Close() }

// Verify implements verifiers.Verifier.
func (v *Verifier) Verify(ctx context.Context, query verifiers.Query) events.Verdict {
	verdict := v.judge(ctx, query)
	verdict.Verifier = version
	return verdict
}

func (v *Verifier) judge(ctx context.Context, query verifiers.Query) events.Verdict {
	approved, err := events.DigestJSON(query.Action)
	if err != nil {
		return verifiers.Unsure(verifiers.ReasonBadQuery)
	}
	marker, err := v.db.Find(ctx, query.EffectID)
	switch {
	case errors.Is(err, postgres.ErrInFlight):
		return verifiers.Unsure(verifiers.ReasonInFlight)
	case errors.Is(err, postgres.ErrStandby):
		return verifiers.Unsure(ReasonStandby)
	case postgres.SQLState(err) != "":
		return verifiers.Unsure("sqlstate_" + postgres.SQLState(err))
	case err != nil:
		return verifiers.Unsure(verifiers.ReasonUnreachable)
	case marker == nil:
		return events.Verdict{Answer: events.Absent, Reason: verifiers.ReasonNotFound, Evidence: events.Sum([]byte(query.EffectID))}
	}
	evidence := events.Sum(append([]byte(query.EffectID+marker.ActionDigest), marker.Fields...))
	if marker.ActionDigest != approved {
		return events.Verdict{Answer: events.Unknown, Reason: verifiers.ReasonMismatch, Evidence: evidence}
	}
	return events.Verdict{Answer: events.Present, Reason: verifiers.ReasonFound, Evidence: evidence, ExternalID: marker.ExternalID(), Fields: marker.Fields}
}
