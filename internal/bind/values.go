// Package bind fills a target's config with the values of one effect.
//
// A plain path such as action.amount is copied from the JSON as it was written,
// so 10.10 and a 30-digit integer reach the target unchanged. Anything else is
// computed by CEL. Errors from evaluation can quote the data: never store or log them.
package bind

import (
	"slices"

	"cel.dev/cel-go/common/types"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/internal/expr"
	"countersign.example/countersign/internal/jsonscan"
)

// Names lists the variables that every effect has, and then the extra ones.
func Names(extra ...string) []string {
	return slices.Concat([]string{"action", "id", "kind", "tenant", "project", "effect_id", "first_attempt_at"}, extra)
}

// Values holds the variables of one call or query. It is not safe for concurrent use.
type Values struct {
	vars expr.Vars
	raw  map[string]jsontext.Value
}

// Effect binds the variables that Names lists.
func Effect(e connectors.Effect) Values {
	v := Values{raw: map[string]jsontext.Value{}, vars: expr.Vars{
		"id": e.ID, "kind": e.Kind, "tenant": e.Tenant, "project": e.Project,
		"effect_id": string(e.EffectID), "first_attempt_at": e.FirstAttemptAt.UTC(),
	}}
	v.SetJSON("action", e.Action)
	return v
}

// Set binds a variable.
func (v Values) Set(name string, value expr.Value) { v.vars[name] = value }

// SetLazy binds a variable that is made only if an expression reads it.
func (v Values) SetLazy(name string, value func() expr.Value) { v.vars[name] = value }

// SetJSON binds a variable to JSON. If that is malformed, reading the variable is an error.
func (v Values) SetJSON(name string, raw jsontext.Value) {
	v.raw[name] = raw
	v.SetLazy(name, func() expr.Value {
		value, err := expr.FromJSON(raw)
		if err != nil {
			return types.WrapErr(err)
		}
		return value
	})
}

// Member finds a value in nested JSON objects, as it was written. It gives nil if there is none.
func Member(value jsontext.Value, path ...string) jsontext.Value {
	found, err := jsonscan.Read(value, func(dec *jsontext.Decoder) (jsontext.Value, error) {
		for _, name := range path {
			if !seek(dec, name) {
				return nil, nil
			}
		}
		return dec.ReadValue()
	})
	if err != nil {
		return nil
	}
	return found
}

func seek(dec *jsontext.Decoder, name string) bool {
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '{' {
		return false
	}
	for {
		token, err := dec.ReadToken()
		if err != nil || token.Kind() != '"' {
			return false
		}
		if token.String() == name {
			return true
		}
		if dec.SkipValue() != nil {
			return false
		}
	}
}
