package targettest

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
)

// VendorToken is the bearer token that the Stripe and GitHub stand-ins accept.
const VendorToken = "stand-in-token-0042"

// Faults of the vendors' stand-ins.
const (
	// RateLimit refuses a call before anything is done, as the vendor does when calls come too fast.
	RateLimit conformance.Fault = 300 + iota
	// FailAfterActing carries the effect out and answers 500.
	FailAfterActing
)

// Stripe stands in for the refunds of Stripe's API: form bodies, answers stored
// under their idempotency key, and lists that page newest first by cursor.
type Stripe struct {
	faults
	URL string

	mu      sync.Mutex
	refunds []StripeRefund // Newest first.
	answers map[string]http.HandlerFunc
}

// StripeRefund is a refund as the API shows it.
type StripeRefund struct {
	ID            string            `json:"id"`
	Amount        int               `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentIntent string            `json:"payment_intent"`
	Status        string            `json:"status"`
	Metadata      map[string]string `json:"metadata"`
}

// NewStripe starts the stand-in.
func NewStripe(t testing.TB) *Stripe {
	t.Helper()
	s := &Stripe{answers: map[string]http.HandlerFunc{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/refunds", s.create)
	mux.HandleFunc("GET /v1/refunds", s.list)
	server := Serve(t, bearer(mux, stripeError(http.StatusUnauthorized, "api_key_invalid")))
	s.URL, s.stop = server.URL, server.Close
	return s
}

func bearer(allowed, denied http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer "+VendorToken {
			denied.ServeHTTP(w, req)
			return
		}
		allowed.ServeHTTP(w, req)
	}
}

func stripeError(status int, code string) http.HandlerFunc {
	return Answer(status, fmt.Sprintf(`{"error":{"code":%q,"message":"Text for people."}}`, code), "Request-Id", "req_1")
}

func answerJSON[T any](status int, body T, headers ...string) http.HandlerFunc {
	raw, err := json.Marshal(body)
	if err != nil {
		return Answer(http.StatusInternalServerError, err.Error())
	}
	return Answer(status, string(raw), headers...)
}

// Add stores a refund, as if it was made elsewhere.
func (s *Stripe) Add(r StripeRefund) StripeRefund {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.ID, r.Currency = "re_"+strconv.Itoa(len(s.refunds)+1), "eur"
	s.refunds = slices.Insert(s.refunds, 0, r)
	return r
}

func (s *Stripe) matching(keep func(StripeRefund) bool) []StripeRefund {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.refunds), func(r StripeRefund) bool { return !keep(r) })
}

// Count is how many refunds carry the effect ID.
func (s *Stripe) Count(id events.Digest) int {
	return len(s.matching(func(r StripeRefund) bool { return r.Metadata["effect_id"] == string(id) }))
}

func (s *Stripe) create(w http.ResponseWriter, req *http.Request) {
	key, payment := req.Header.Get("Idempotency-Key"), req.PostFormValue("payment_intent")
	amount, err := strconv.Atoi(req.PostFormValue("amount"))
	fault := s.strike()
	switch {
	case fault == RateLimit:
		stripeError(http.StatusTooManyRequests, "rate_limit")(w, req)
		return
	case err != nil || payment == "":
		stripeError(http.StatusBadRequest, "parameter_missing")(w, req)
		return
	case fault == conformance.Refuse:
		stripeError(http.StatusBadRequest, "charge_already_refunded")(w, req)
		return
	}
	if earlier := s.remember(key, stripeError(http.StatusConflict, "idempotency_key_in_use"), false); earlier != nil {
		earlier(w, req)
		return
	}
	refund := s.Add(StripeRefund{Amount: amount, PaymentIntent: payment, Status: "succeeded", Metadata: map[string]string{"effect_id": req.PostFormValue("metadata[effect_id]")}})
	answer := answerJSON(http.StatusOK, refund, "Request-Id", "req_1")
	if fault == FailAfterActing {
		answer, fault = stripeError(http.StatusInternalServerError, ""), conformance.Healthy
	}
	s.remember(key, answer, true)
	finish(fault, answer)(w, req)
}

// remember stores the answer for an idempotency key, and gives the one that it had.
func (s *Stripe) remember(key string, answer http.HandlerFunc, replace bool) http.HandlerFunc {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := s.answers[key]
	if key != "" && (earlier == nil || replace) {
		s.answers[key] = answer
	}
	return earlier
}

func pageSize(asked string, fallback int) int {
	if n, err := strconv.Atoi(asked); err == nil {
		return min(n, 100)
	}
	return fallback
}

func (s *Stripe) list(w http.ResponseWriter, req *http.Request) {
	query := req.URL.Query()
	rest := s.matching(func(r StripeRefund) bool { return r.PaymentIntent == query.Get("payment_intent") })
	rest = rest[slices.IndexFunc(rest, func(r StripeRefund) bool { return r.ID == query.Get("starting_after") })+1:]
	size := min(pageSize(query.Get("limit"), 10), len(rest))
	answerJSON(http.StatusOK, struct {
		Data    []StripeRefund `json:"data"`
		HasMore bool           `json:"has_more"`
	}{rest[:size], size < len(rest)})(w, req)
}
