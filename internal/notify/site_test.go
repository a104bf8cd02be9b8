package notify_test

import (
	"bytes"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/internal/payments"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/test/process"
)

const settings = `
web: {url: "https://countersign.example.com"}
tenants:
  acme:
    projects:
      billing:
        principals:
          agent: {roles: [requester, executor]}
          ann:   {roles: [reviewer]}
          ops:   {roles: [operator]}
        policy:
          tiers:
            high:  {quorum: 1}
            brief: {quorum: 1, escalate_after: 200ms, expires: 3s}
          actions:
            refund:
              summary: "Refund for {action.why}"
              rules:
                - {when: "action.why == 'small'", then: allow}
                - {when: "action.why == 'brief'", then: review, tier: brief}
                - {then: review, tier: high}
            deploy: {run_by: caller, rules: [{when: "action.why == 'small'", then: allow}, {then: review}]}
        targets:
          refund:
            http: {url: "PAYMENTS/refunds"}
            verify:
              http: {url: "PAYMENTS/refunds/{effect_id}", present: "status == 200", absent: "status == 404"}
        notifications:
`

const (
	signingSecret = "whsec_" + "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	everything    = "events: [review_needed, escalated, outcome_unknown, settled]"
)

var eventually = process.Eventually

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type site struct {
	*hosttest.Host
	t        *testing.T
	base     string
	agent    *client.Client
	payments *payments.Server

	mu  sync.Mutex
	log bytes.Buffer
}

// start runs a host whose channels are the given lines.
func start(t *testing.T, channels ...string) *site {
	s := &site{t: t, payments: must(payments.Start(nil))}
	t.Cleanup(s.payments.Close)
	s.base = strings.ReplaceAll(settings, "PAYMENTS", s.payments.URL)
	s.Host = hosttest.Start(t, s.with(channels...), func(o *host.Options) { o.Log = slog.New(slog.NewTextHandler(s, nil)) })
	s.agent = s.Client("agent")
	return s
}

func (s *site) with(channels ...string) string {
	return s.base + "          " + strings.Join(channels, "\n          ")
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *site) logged(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.log.String(), text)
}

func proposal(kind, id, why string) api.ProposeRequest {
	return api.ProposeRequest{
		Kind: kind, ID: id, Action: must(json.Marshal(map[string]string{"why": why})),
		Grounds: events.Grounds{Correlation: events.Correlation{Thread: "thread-" + id}},
	}
}

func (s *site) propose(id, why string) api.Operation {
	return must(s.agent.Propose(s.t.Context(), proposal("refund", id, why)))
}

// request is what a receiver got, and how it answered.
type request struct {
	ID, Body string
	Status   int
	Type     string          `json:"type"`
	Data     channel.Message `json:"data"`
}

// receiver stands for Slack, or for a webhook's receiver, which checks signatures.
type receiver struct {
	t      *testing.T
	url    string
	status atomic.Int32

	mu       sync.Mutex
	requests []request
}

// hang is the status of a receiver that never answers.
const hang = -1

func receive(t *testing.T, status int32) *receiver {
	r := &receiver{t: t}
	r.status.Store(status)
	r.url = targettest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		body, _ := io.ReadAll(in.Body)
		got := request{ID: in.Header.Get("webhook-id"), Body: string(body), Status: int(r.status.Load())}
		if in.URL.Path == "/hook" {
			if err := must(standardwebhooks.NewWebhook(signingSecret)).Verify(body, in.Header); err != nil || json.Unmarshal(body, &got) != nil {
				t.Errorf("a webhook does not verify: %v: %s", err, body)
			}
		}
		if strings.Contains(got.Body, "filtered") {
			got.Status = http.StatusBadRequest
		}
		r.mu.Lock()
		r.requests = append(r.requests, got)
		r.mu.Unlock()
		if got.Status == hang {
			<-in.Context().Done()
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(got.Status)
	})).URL
	return r
}

func (r *receiver) webhook() string {
	return `webhook: {url: "` + r.url + `/hook", secret: {file: "` + targettest.File(r.t, signingSecret+"\n") + `"}}`
}

func (r *receiver) slack() string {
	return `slack: {url: {file: "` + targettest.File(r.t, r.url+"/services/T0/B0/slack-secret") + `"}}`
}

func (r *receiver) answered(status int) []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.requests), func(got request) bool { return got.Status != status })
}

// await waits for n requests with the status.
func (r *receiver) await(status, n int) []request {
	r.t.Helper()
	eventually(r.t, "the receiver has had its requests", func() bool { return len(r.answered(status)) >= n })
	return r.answered(status)
}

// about finds the delivery of an event of an operation.
func (r *receiver) about(op api.Operation, event channel.Event) (found request) {
	r.t.Helper()
	eventually(r.t, string(event)+" arrives for "+op.ID, func() bool {
		for _, found = range r.answered(http.StatusOK) {
			if found.Data.Handle == op.Handle && found.Type == events.TypePrefix+string(event) {
				return true
			}
		}
		return false
	})
	return found
}

// story lists, in sorted order, what was delivered about an operation. A sender
// that stops before it reads the answer sends again, under the same ID.
func (r *receiver) story(op api.Operation) string {
	byID := map[string]string{}
	for _, got := range r.answered(http.StatusOK) {
		if got.Data.Handle == op.Handle {
			byID[got.ID] = strings.TrimPrefix(got.Type, events.TypePrefix) + ":" + string(got.Data.Status)
		}
	}
	return strings.Join(slices.Sorted(maps.Values(byID)), " ")
}
