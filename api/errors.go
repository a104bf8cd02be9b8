package api

import "errors"

// Error is a refusal. Programs go by Code, which is stable.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Existing is the operation that holds the id, on a conflict with one that the caller may read.
	Existing *Operation `json:"existing,omitzero"`
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Failure is the reply to a refused command.
type Failure struct {
	Error *Error `json:"error"`
}

// Codes that are not particular to one transition. docs/api.md lists all codes.
const (
	CodeInvalid     = "invalid"
	CodeTooLarge    = "too_large"
	CodeRestricted  = "restricted_content"
	CodeUnknownVerb = "unknown_verb"
	CodeNotFound    = "not_found"
	CodeForbidden   = "forbidden"
	CodeConflict    = "conflict"
	CodeDenied      = "denied"
	CodeBusy        = "busy"
	// CodeUnavailable means that the command may or may not have been stored; send it again.
	CodeUnavailable = "unavailable"
)

// CodeOf is the code of a refusal, or empty for any other error.
func CodeOf(err error) string {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}
