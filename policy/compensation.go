package policy

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/internal/screen"
)

func (p *Policy) compileCompensation(k *kind) (err error) {
	c := k.Compensation
	if c == (Compensation{}) {
		for _, name := range k.tiers {
			if p.tiers[name].RequireCompensation {
				return fmt.Errorf("tier %q requires a compensation, and %s has none", name, k.name)
			}
		}
		return nil
	}
	if _, ok := p.Actions[c.Kind]; !ok {
		return invalid.At(invalid.Undefined("action", c.Kind, p.Actions), "kind")
	}
	if c.Action == "" {
		return errors.New(`a compensation needs an action, an expression such as {"refund": result.external_id}`)
	}
	k.undo, err = expr.Compile(c.Action, varAction, "result", "id", "effect_id")
	return invalid.At(err, "action")
}

// Done is what the ledger holds of an effect that succeeded.
type Done struct {
	ID       string
	Kind     string
	EffectID events.Digest
	Action   jsontext.Value
	Result   events.Result
}

// Compensate builds the kind and the action that undo an effect.
func (p *Policy) Compensate(done Done) (kind string, action jsontext.Value, err error) {
	k, ok := p.kinds[done.Kind]
	if !ok || k.undo == nil {
		return "", nil, refuse(ErrDenied, "the policy gives %s no compensation", screen.Quote(done.Kind))
	}
	if action, err = k.buildUndo(done); err != nil {
		return "", nil, refuse(ErrDenied, "the compensation cannot be built from this operation: %s", shorten(err.Error(), maxFaultBytes))
	}
	return k.Compensation.Kind, action, nil
}

func (k *kind) buildUndo(done Done) (jsontext.Value, error) {
	result, err := json.Marshal(done.Result)
	if err != nil {
		return nil, err
	}
	vars := expr.Vars{"id": expr.String(done.ID), "effect_id": expr.String(string(done.EffectID))}
	for name, raw := range map[string]jsontext.Value{varAction: done.Action, "result": result} {
		if vars[name], err = expr.FromJSON(raw); err != nil {
			return nil, err
		}
	}
	value, err := k.undo.Eval(vars)
	if err != nil {
		return nil, err
	}
	return expr.ToJSON(value)
}
