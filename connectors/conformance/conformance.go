// Package conformance tests that a connector, and its verifier if it has one,
// keep the promises on which the ledger relies.
//
// You supply a test target that can misbehave on request and that counts its
// own effects. The kit judges by that count, never by what the connector says.
package conformance

import (
	"errors"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/verifiers"
)

// Fault is a way in which a test target misbehaves.
type Fault int

// The faults. Only Down also touches the verifier's queries.
const (
	// Healthy is no fault.
	Healthy Fault = iota
	// Down makes the target unreachable.
	Down
	// Refuse makes the target answer with a definite no, and do nothing.
	Refuse
	// LoseAnswer makes the target act and then lose its answer, as by dropping the connection.
	LoseAnswer
	// Stall makes the target act and then stay silent.
	Stall
)

// Rig is a connector and a verifier, wired to a fresh test target.
type Rig struct {
	Connector connectors.Connector
	// Verifier is nil for a target that cannot be asked.
	Verifier verifiers.Verifier
	// Action is one that the target accepts any number of times.
	Action jsontext.Value
	// OtherAction differs from Action in something that a reviewer would care about.
	OtherAction jsontext.Value
	// Inject sets how the target behaves from now on. It is called at most once.
	Inject func(Fault)
	// Count is how often the target has carried out an effect. It must work while the target is Down.
	Count func(effectID events.Digest) int
	// Deduplicates says that the target ignores a repeat of an effect ID.
	// Only such a target may be given a dedupe window.
	Deduplicates bool
}

// Run runs each check as a subtest, on a rig of its own.
func Run(t *testing.T, newRig func(t *testing.T) Rig) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			switch err := c.run(trial{newRig(t), t.Context()}); {
			case errors.Is(err, errNotApplicable):
				t.Log(err)
			case err != nil:
				t.Error(err)
			}
		})
	}
}
