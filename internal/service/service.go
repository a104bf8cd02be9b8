// Package service is every verb, written once. NATS, HTTP, the inbox, the CLI and
// MCP are faces on it and add only authentication.
//
// Roles are looked up for each command. An operation that is missing, foreign or
// forbidden gives one and the same refusal, and a refused caller writes nothing.
package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/screen"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/sensitive"
)

// commandTimeout bounds a command, apart from the time that await is asked to wait.
const commandTimeout = 30 * time.Second

// Options are a Service's parts. Store, Keys and Terms are required.
type Options struct {
	Store  *store.Store
	Keys   *keys.Set
	Gate   policy.Gate
	Source sensitive.Source
	// Terms gives the attempts, lag and dedupe window of a caller-run kind.
	Terms func(scope events.Scope, kind string) events.TargetTerms
	// LacksVerifier, if set, reports that a kind is known to have none.
	LacksVerifier func(scope events.Scope, kind string) bool
	// WebURL is where browsers reach the inbox.
	WebURL   string
	Registry prometheus.Registerer
	Log      *slog.Logger
	Now      func() time.Time
}

// Service answers commands. It is safe for concurrent use.
type Service struct {
	Options
	metrics   *metrics
	admission *admission
	// stopping ends long waits at shutdown.
	stopping chan struct{}
}

// New makes a Service. It starts nothing.
func New(o Options) *Service {
	o.Log = cmp.Or(o.Log, slog.Default())
	if o.Now == nil {
		o.Now = time.Now
	}
	return &Service{Options: o, metrics: newMetrics(o.Registry), admission: newAdmission(), stopping: make(chan struct{})}
}

// Handle runs a verb from its JSON request. The reply is always JSON; the refusal,
// if there is one, is also in it.
func (s *Service) Handle(ctx context.Context, caller api.Caller, verb string, body []byte) ([]byte, *api.Error) {
	reply, refusal := s.run(ctx, caller, verb, len(body), func(e Endpoint) (any, error) {
		if len(bytes.TrimSpace(body)) == 0 {
			return e.decode([]byte("{}"))
		}
		return e.decode(body)
	})
	if refusal == nil {
		// Screening has refused duplicate names, so they are not looked for again.
		data, err := json.Marshal(reply, events.Verbatim, jsontext.AllowDuplicateNames(true))
		if err == nil {
			return data, nil
		}
		refusal = s.refusalFor(err)
	}
	return Failure(refusal), refusal
}

// Invoke runs a verb for a face in the same process. An error is an *api.Error.
func Invoke[Request, Reply any](ctx context.Context, s *Service, caller api.Caller, verb api.Verb[Request, Reply], request Request) (Reply, error) {
	reply, refusal := s.run(ctx, caller, verb.Name, 0, func(Endpoint) (any, error) { return &request, nil })
	if refusal != nil {
		return *new(Reply), refusal
	}
	typed, _ := reply.(*Reply)
	return *typed, nil
}

// Failure is the JSON reply for a refusal.
func Failure(refusal *api.Error) []byte {
	data, err := json.Marshal(api.Failure{Error: refusal}, lenient, events.Verbatim)
	if err != nil {
		return []byte(`{"error":{"code":"unavailable","message":"the reply could not be encoded"}}`)
	}
	return data
}

func (s *Service) run(ctx context.Context, caller api.Caller, verb string, size int, read func(Endpoint) (any, error)) (any, *api.Error) {
	endpoint, known := endpointsByName[verb]
	if !known {
		s.metrics.refusals.WithLabelValues("", api.CodeUnknownVerb).Inc()
		return nil, refuse(api.CodeUnknownVerb, "there is no verb %s; the verbs are: %s", screen.Quote(verb), verbNames())
	}
	start := time.Now()
	reply, err := s.execute(ctx, caller, endpoint, size, read)
	s.metrics.commands.WithLabelValues(verb).Observe(time.Since(start).Seconds())
	if err == nil {
		return reply, nil
	}
	refusal := s.refusalFor(err)
	s.metrics.refusals.WithLabelValues(verb, refusal.Code).Inc()
	if refusal.Code == api.CodeNotFound || refusal.Code == api.CodeForbidden {
		s.Log.Info("command denied", "scope", caller.String(), "principal", caller.Name, "verb", verb, "code", refusal.Code)
	}
	return nil, refusal
}

func (s *Service) execute(ctx context.Context, caller api.Caller, e Endpoint, size int, read func(Endpoint) (any, error)) (any, error) {
	if limit := api.RequestLimit(e.Name); size > limit {
		return nil, refuse(api.CodeTooLarge, "the request is over the limit of %d bytes", limit)
	}
	release, err := s.admission.admit(caller, e.weight, size)
	if err != nil {
		return nil, err
	}
	defer release()
	request, err := read(e)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()

	c := &call{Service: s, caller: caller}
	c.tenant, err = s.Store.Tenant(ctx, caller.Tenant)
	if errors.Is(err, store.ErrNoTenant) {
		return nil, e.deniedAs()
	}
	if err != nil {
		return nil, err
	}
	if !e.identifies {
		if err := c.identify(ctx); err != nil {
			return nil, err
		}
	}
	return e.handle(ctx, c, request)
}
