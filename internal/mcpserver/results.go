package mcpserver

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

// report is what a model needs of an operation.
type report struct {
	ID       string             `json:"id"`
	Status   events.Status      `json:"status"`
	Next     api.Next           `json:"next"`
	Settled  bool               `json:"settled"`
	Version  int                `json:"version"`
	EffectID events.Digest      `json:"effect_id"`
	Outcome  events.OutcomeKind `json:"outcome,omitzero"`
	Verified bool               `json:"verified"`
	EditedBy string             `json:"edited_by,omitzero"`
	// Action is left out while it is the model's own.
	Action  jsontext.Value `json:"action,omitzero"`
	Reason  string         `json:"reason,omitzero"`
	Receipt events.Result  `json:"receipt,omitzero"`
}

func reportOf(op api.Operation) *report {
	r := &report{
		ID: op.ID, Status: op.Status, Next: op.Next, Settled: op.Settled, Version: op.Version, EffectID: op.EffectID,
		Outcome: op.Outcome, Verified: op.Verified, EditedBy: op.EditedBy, Reason: op.Reason, Receipt: op.Receipt,
	}
	if op.Version > 1 {
		r.Action = op.Action
	}
	return r
}

// reported is no error even for a rejection or a doubt, because models answer errors by retrying.
func reported(op api.Operation) (*mcp.CallToolResult, error) {
	return result(explain(op), reportOf(op))
}

func explain(op api.Operation) string {
	// Reopening and resolving are for people: the model has no tool for either.
	advice := strings.TrimSuffix(op.Advice, " Reopen it to ask again.")
	var lines []string
	switch op.Next {
	case api.NextVerify:
		lines = []string{"UNKNOWN: it may or may not have happened. Do not retry, and do not do it another way. " +
			"The target or an operator will settle it; tell the user, and check status later."}
	case api.NextSkip:
		lines = []string{"DONE: do not repeat it. " + advice}
	case api.NextStop:
		lines = []string{fmt.Sprintf("%s: %s Asking again changes nothing; only a person can reopen it. Tell the user.",
			strings.ToUpper(string(op.Status)), advice)}
	default:
		lines = []string{"PENDING: it is not done yet. " + advice + " Do not ask again; call await with the id, or go on and check status later."}
	}
	if op.EditedBy != "" {
		lines = append(lines, fmt.Sprintf("%s edited the action, and this replaces what you asked for: %s", op.EditedBy, op.Action))
	}
	if op.Reason != "" {
		lines = append(lines, fmt.Sprintf("The reason given, in a person's words: %q", op.Reason))
	}
	return strings.Join(lines, "\n")
}

// failure is the structured form of a refusal.
type failure struct {
	Error    api.Error `json:"error"`
	Existing *report   `json:"existing,omitzero"`
}

func refused(err error) (*mcp.CallToolResult, error) {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		refusal = &api.Error{Code: api.CodeUnavailable, Message: err.Error()}
	}
	f := failure{Error: api.Error{Code: refusal.Code, Message: refusal.Message}}
	text := "REFUSED: " + refusal.Message + ". "
	switch refusal.Code {
	case api.CodeUnavailable, api.CodeBusy:
		text = "NO ANSWER: " + refusal.Message + ". Call again later with exactly the same arguments, which is safe."
	case api.CodeInvalid, api.CodeTooLarge, api.CodeRestricted:
		text += "Nothing was stored. Correct the arguments and call again."
	case api.CodeNotFound:
		text += "Use the id from an earlier result."
	default:
		text += "Nothing new was stored. Do not work around it; tell the user."
	}
	if existing := refusal.Existing; existing != nil {
		f.Existing = reportOf(*existing)
		f.Existing.Action = existing.Action
		text += "\nThe operation that holds the id stands as follows. " + explain(*existing)
	}
	out, err := result(text, f)
	out.IsError = true
	return out, err
}

// result repeats the data as text, where a client that reads numbers as doubles cannot round them.
func result(text string, data any) (*mcp.CallToolResult, error) {
	raw, err := json.Marshal(data, events.Verbatim)
	return &mcp.CallToolResult{
		Content: []mcp.Content{&mcp.TextContent{Text: text + "\n" + string(raw)}}, StructuredContent: jsontext.Value(raw),
	}, err
}
