package service

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

// lenient lets through what screening will drop or replace.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// readFinish is strict only about which attempt ended and how. Any other member
// that does not fit is dropped, because it must not cost the outcome that it came with.
func readFinish(body []byte) (api.FinishRequest, error) {
	var parts struct {
		api.Ref
		Nonce    string                    `json:"nonce"`
		EffectID events.Digest             `json:"effect_id"`
		Outcome  events.OutcomeKind        `json:"outcome"`
		Details  map[string]jsontext.Value `json:",embed"`
	}
	err := json.Unmarshal(body, &parts, lenient)
	r := api.FinishRequest{Ref: parts.Ref, Nonce: parts.Nonce, EffectID: parts.EffectID}
	dropped := false
	for name, value := range parts.Details {
		// Many targets number their ids.
		if !setDetail(&r.Result, name, value) && (value.Kind() != '0' || !setDetail(&r.Result, name, jsontext.Value(`"`+string(value)+`"`))) {
			dropped = true
		}
	}
	r.Outcome, r.Dropped = parts.Outcome, r.Dropped || dropped
	return r, badRequest(err)
}

func setDetail(result *events.Result, name string, value jsontext.Value) bool {
	member, err := json.Marshal(map[string]jsontext.Value{name: value}, lenient, events.Verbatim)
	return err == nil && json.Unmarshal(member, result, lenient, json.RejectUnknownMembers(true)) == nil
}
