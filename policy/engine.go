package policy

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
)

// EngineResult is the decision of an outside rule engine.
type EngineResult struct {
	ID       string         `json:"id"`
	Status   string         `json:"status"`
	Outcome  jsontext.Value `json:"outcome,omitzero"`
	Ruleset  events.Pin     `json:"ruleset"`
	Evidence []events.Pin   `json:"evidence,omitempty"`
}

// Converted is the part of a proposal that an engine's result supplies.
// It grants nothing: proposing it needs the usual authorization.
type Converted struct {
	// ID is the result's, for a kind whose policy derives none.
	ID     string
	Action jsontext.Value
	events.Grounds
}

// Convert makes the result's outcome the action, the result itself the source
// receipt, and its rule set and evidence the evidence pins.
func Convert(r EngineResult) (Converted, error) {
	switch {
	case r.Status != string(Review):
		return Converted{}, errors.New(`only a result whose status is "review" converts`)
	case len(r.Outcome) == 0 || r.Outcome.Kind() == 'n':
		return Converted{}, errors.New("the result has no outcome to review")
	case r.ID == "":
		return Converted{}, errors.New("the result has no id")
	}
	pins := append([]events.Pin{r.Ruleset}, r.Evidence...)
	for i, pin := range pins {
		if pin.ID != "" && pin.Version != "" && pin.Digest.Valid() {
			continue
		}
		place := "ruleset"
		if i > 0 {
			place = fmt.Sprintf("evidence[%d]", i-1)
		}
		return Converted{}, fmt.Errorf("%s needs an id, a version and a digest of the form sha256:<64 hex digits>", place)
	}
	digest, err := events.DigestOf(r)
	if err != nil {
		return Converted{}, fmt.Errorf("the result is not valid JSON: %w", err)
	}
	grounds := events.Grounds{Source: events.SourceReceipt{ID: r.ID, Digest: digest}, Evidence: pins}
	return Converted{ID: r.ID, Action: r.Outcome, Grounds: grounds}, nil
}
