// Package httpapi is the HTTP face of the service: each verb is a POST of the
// JSON that NATS would carry, and a bearer token says who is calling.
//
// It reads no cookie, so a browser cannot be made to call it. A token that is
// unknown, ended or for another project gets one and the same refusal.
package httpapi

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/service"
)

// writeTimeout frees the reply of a client that has stopped reading.
const writeTimeout = time.Minute

var errNoToken = &api.Error{
	Code:    api.CodeUnauthenticated,
	Message: "send a live token of this project as \"Authorization: Bearer <token>\"; `countersign token issue` makes one",
}

// Register adds the verbs and their OpenAPI document to a mux.
func Register(mux *http.ServeMux, s *service.Service) {
	mux.HandleFunc("POST /v1/{tenant}/{project}/{verb}", func(w http.ResponseWriter, r *http.Request) {
		if reply, refusal := command(s, r); refusal != nil {
			refuse(w, Status(refusal), refusal)
		} else {
			answer(w, http.StatusOK, reply)
		}
	})
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		status := http.StatusNotFound
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			status = http.StatusMethodNotAllowed
		}
		refuse(w, status, &api.Error{Code: api.CodeInvalid, Message: "a command is POST /v1/<tenant>/<project>/<verb>; see /openapi.json"})
	})
	document := sync.OnceValues(OpenAPI)
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		if data, err := document(); err != nil {
			refuse(w, http.StatusInternalServerError, &api.Error{Code: api.CodeUnavailable, Message: err.Error()})
		} else {
			answer(w, http.StatusOK, data)
		}
	})
}

// offered leaves out link, whose session would outlive the revocation of the token that asked for it.
func offered(verb string) bool { return verb != api.IssueLink.Name }

func command(s *service.Service, r *http.Request) ([]byte, *api.Error) {
	verb := r.PathValue("verb")
	// A client that hangs up ends a wait, but not a command that is halfway stored.
	ctx := r.Context()
	if verb != api.Await.Name {
		ctx = context.WithoutCancel(ctx)
	}
	caller, refusal := authenticate(ctx, s, r)
	if refusal != nil {
		return nil, refusal
	}
	if !offered(verb) {
		return nil, &api.Error{Code: api.CodeForbidden, Message: "a token cannot sign in to the inbox; use `countersign link` with the principal's key"}
	}
	// The one byte more lets the service refuse an oversized request in its own words.
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(api.RequestLimit(verb))+1))
	if err != nil {
		return nil, &api.Error{Code: api.CodeInvalid, Message: "the request's body was cut short; send it again"}
	}
	reply, refusal := s.Handle(ctx, caller, verb, body)
	if verb == api.Await.Name && ctx.Err() == nil {
		if _, ended := authenticate(ctx, s, r); ended != nil {
			return nil, ended // The token was revoked during the wait.
		}
	}
	return reply, refusal
}

func authenticate(ctx context.Context, s *service.Service, r *http.Request) (caller api.Caller, refusal *api.Error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	claimed, ok := api.SecretHolder(token)
	switch {
	case !ok || !strings.EqualFold(scheme, "Bearer") || claimed.Scope != events.Scope{Tenant: r.PathValue("tenant"), Project: r.PathValue("project")}:
		return caller, errNoToken
	case r.PathValue("verb") == api.Finish.Name:
		caller, refusal = s.AuthenticateFinish(ctx, token)
	default:
		caller, refusal = s.Authenticate(ctx, events.PassToken, token)
	}
	if refusal != nil && refusal.Code == api.CodeUnauthenticated {
		refusal = errNoToken
	}
	return caller, refusal
}

var statuses = map[string]int{
	api.CodeInvalid:         http.StatusBadRequest,
	api.CodeRestricted:      http.StatusBadRequest,
	api.CodeUnauthenticated: http.StatusUnauthorized,
	api.CodeForbidden:       http.StatusForbidden,
	api.CodeDenied:          http.StatusForbidden,
	api.CodeNotFound:        http.StatusNotFound,
	api.CodeUnknownVerb:     http.StatusNotFound,
	api.CodeTooLarge:        http.StatusRequestEntityTooLarge,
	api.CodeBusy:            http.StatusTooManyRequests,
	api.CodeUnavailable:     http.StatusServiceUnavailable,
}

// Status is the HTTP status of a refusal. Whatever an operation's state refuses is a conflict.
func Status(refusal *api.Error) int {
	if status, ok := statuses[refusal.Code]; ok {
		return status
	}
	return http.StatusConflict
}

func refuse(w http.ResponseWriter, status int, refusal *api.Error) {
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="countersign"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	answer(w, status, service.Failure(refusal))
}

// Starting answers while there is no service to ask.
func Starting(w http.ResponseWriter, _ *http.Request) {
	refuse(w, http.StatusServiceUnavailable, &api.Error{Code: api.CodeUnavailable, Message: "Countersign is starting; try again shortly"})
}

func answer(w http.ResponseWriter, status int, body []byte) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Every connection of a server supports it.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) //nolint:gosec // It is JSON, and a client whose reply is lost asks again.
}
