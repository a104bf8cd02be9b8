package service

import (
	"errors"
	"fmt"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

var errNotFound error = review.ErrNotFound

func refuse(code, format string, args ...any) *api.Error {
	return &api.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// errForbidden is for verbs that name no operation, and so have none to hide.
func errForbidden(needs string) error { return refuse(api.CodeForbidden, "only %s may do this", needs) }

// inMember places a screening error.
func inMember(member string, err error) error {
	code := api.CodeInvalid
	switch {
	case err == nil:
		return nil
	case errors.Is(err, screen.ErrTooLarge):
		code = api.CodeTooLarge
	case errors.Is(err, screen.ErrRestricted):
		code = api.CodeRestricted
	}
	return refuse(code, "%s: %v", member, err)
}

// refusalFor words any error for a caller. What it does not recognise is logged and not shown.
func (s *Service) refusalFor(err error) *api.Error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	if refusal, ok := errors.AsType[*review.Refusal](err); ok {
		return &api.Error{Code: refusal.Code, Message: refusal.Message}
	}
	switch {
	case errors.Is(err, policy.ErrDenied):
		return refuse(api.CodeDenied, "%v", err)
	case errors.Is(err, policy.ErrSchema), errors.Is(err, policy.ErrTier):
		return refuse(api.CodeInvalid, "%v", err)
	case errors.Is(err, store.ErrBadCursor):
		return refuse(api.CodeInvalid, "cursor: it is not one that this list gave")
	case errors.Is(err, store.ErrStorageLow):
		return refuse(api.CodeBusy, "%v", store.ErrStorageLow)
	case errors.Is(err, store.ErrBusy):
		return refuse(api.CodeBusy, "the log cannot take more just now; try again shortly")
	case errors.Is(err, store.ErrTooLarge):
		return refuse(api.CodeTooLarge, "%v", store.ErrTooLarge)
	case errors.Is(err, store.ErrLagging):
		return refuse(api.CodeUnavailable, "the index is behind the log; is review-projector running?")
	case errors.Is(err, events.ErrNewerFormat):
		return refuse(api.CodeUnavailable, "%v", events.ErrNewerFormat)
	case errors.Is(err, policy.ErrUnreachable):
		return refuse(api.CodeUnavailable, "%v", policy.ErrUnreachable)
	}
	s.Log.Error("command failed", "error", err)
	return refuse(api.CodeUnavailable, "the log did not answer, and the command may or may not be stored; it is safe to send again")
}
