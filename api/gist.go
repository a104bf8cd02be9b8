package api

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
)

// Gist says in one line who did what. It can hold users' text.
func (e Entry) Gist() string {
	var body struct {
		By       string         `json:"by"`
		Executor string         `json:"executor"`
		Version  int            `json:"version"`
		Attempt  int            `json:"attempt"`
		Cause    events.Cause   `json:"cause"`
		Result   events.Result  `json:"result"`
		Verdict  events.Verdict `json:"verdict"`
		Happened *bool          `json:"happened"`
		Reason   string         `json:"reason"`
		Purpose  string         `json:"purpose"`
	}
	_ = json.Unmarshal(e.Event, &body) // What does not fit is left out of the line.
	var parts []string
	add := func(label, value string) {
		if value != "" && value != "0" {
			parts = append(parts, strings.TrimSpace(label+" "+value))
		}
	}
	add("by", body.By+body.Executor)
	add("version", fmt.Sprint(body.Version))
	add("attempt", fmt.Sprint(body.Attempt))
	add("", string(body.Cause)+string(body.Result.Outcome))
	add("class", body.Result.Class)
	add("status", fmt.Sprint(body.Result.Status))
	add("verdict", string(body.Verdict.Answer))
	add("", body.Verdict.Reason)
	if body.Happened != nil {
		add("happened:", fmt.Sprint(*body.Happened))
	}
	add("because:", body.Reason+body.Purpose)
	return strings.Join(parts, ", ")
}
