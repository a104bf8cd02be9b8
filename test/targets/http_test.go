package targets_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/targettest"
)

// intercept lets handle see each request with the method first. It reports whether it has dealt with it.
func intercept(method string, handle func(http.ResponseWriter, *http.Request) bool) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.Method != method || !handle(w, req) {
				next.ServeHTTP(w, req)
			}
		})
	}
}

func TestTheServerActsAndDropsAReusedConnection(t *testing.T) {
	t.Parallel()
	refunds := targettest.NewRefunds(t)
	s := start(t, brisk+refunds.Config())
	// A busy machine can let the connection go idle for too long; then the round is played again.
	for round := 0; refunds.Fired() == 0 || !refunds.Reused(); round++ {
		if round == 5 {
			t.Fatal("no call came on a reused connection")
		}
		warm, dropped := fmt.Sprint("warm/", round), fmt.Sprint("dropped/", round)
		refunds.Inject(conformance.Healthy)
		s.propose("job", warm, refund)
		s.verified(warm)
		refunds.Inject(conformance.LoseAnswer)
		s.propose("job", dropped, refund)
		s.expect(s.verified(dropped), refunds.Count, tally{events.StatusCompleted, "unknown_outcome", 1})
	}
}

func TestCreatedThenRateLimitedOnReadBack(t *testing.T) {
	t.Parallel()
	var lifted atomic.Bool
	refunds := targettest.NewRefunds(t, intercept(http.MethodGet, func(w http.ResponseWriter, _ *http.Request) bool {
		limited := !lifted.Load()
		if limited {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return limited
	}))
	s := start(t, brisk+"dedupe_window: 1h, "+refunds.Config())
	s.propose("job", "r", refund)
	if op := s.verdict("r", "status_429"); op.Verified || op.Receipt.Status != http.StatusCreated || op.Status != events.StatusCompleted {
		t.Errorf("got %+v", op)
	}
	lifted.Store(true)
	s.expect(s.verified("r"), refunds.Count, tally{events.StatusCompleted, "succeeded", 1})
}

func TestOnlyARefusalThatWasNotProcessedIsRetried(t *testing.T) {
	t.Parallel()
	for listed, attempts := range map[string]int{"[]": 1, "[402]": 3} {
		refunds := targettest.NewRefunds(t)
		refunds.Inject(conformance.Refuse)
		s := start(t, brisk+fmt.Sprintf(`max_attempts: 3, http: {url: "%s/refunds", not_processed: %s}`, refunds.Server.URL, listed))
		s.propose("job", "r", refund)
		op := s.until("r", "settled", func(op api.Operation) bool { return op.Settled })
		s.expect(op, refunds.Count, tally{events.StatusExecutionFailed, strings.TrimSpace(strings.Repeat("failed_after_send ", attempts)), 0})
		if refunds.Fired() != attempts || op.Receipt.VendorCode != "declined" {
			t.Errorf("the target refused %d calls; the receipt is %+v", refunds.Fired(), op.Receipt)
		}
	}
}

func TestAResendAfterAbsentNeedsAnOpenWindow(t *testing.T) {
	t.Parallel()
	inDoubt := tally{events.StatusResuming, "unknown_outcome", 0}
	var checks []func()
	for window, want := range map[string]tally{
		"1h": {events.StatusCompleted, "unknown_outcome succeeded", 1},
		"0s": inDoubt,
		"8s": inDoubt, // Still open when the first lease has passed, but it would close during the second.
	} {
		var calls atomic.Int32
		refunds := targettest.NewRefunds(t, intercept(http.MethodPost, func(http.ResponseWriter, *http.Request) bool {
			if calls.Add(1) == 1 {
				panic(http.ErrAbortHandler)
			}
			return false
		}))
		s, id := start(t, brisk+"dedupe_window: "+window+", "+refunds.Config()), "window/"+window
		s.propose("job", id, refund)
		// The checks wait until all three have begun, so that their leases pass together.
		checks = append(checks, func() {
			op := s.until(id, "verified, or left to a person", func(op api.Operation) bool {
				return op.Verified || op.Settled && op.Verdict.Answer == events.Absent
			})
			s.expect(op, refunds.Count, want)
			// A restart puts everything that is due on the agenda again, ahead of new work.
			s.Restart()
			s.agent = s.Client("agent")
			s.propose("job", "later", refund)
			s.verified("later")
			if got := int(calls.Load()) - 1; got != op.Attempts {
				t.Errorf("%s: the target got %d calls, want %d", id, got, op.Attempts)
			}
		})
	}
	for _, run := range checks {
		run()
	}
}

// probe gives a host a connector that counts the operations of kind probe that fall to it.
func probe(calls *atomic.Int32) func(*host.Options) {
	return func(o *host.Options) {
		o.Connectors = map[host.Target]connectors.Connector{
			host.TargetOf("acme", "billing", "probe"): connectors.Func(func(context.Context, connectors.Effect) events.Result {
				calls.Add(1)
				return events.Result{Outcome: events.Succeeded}
			}),
		}
	}
}

func TestALongCallIsNotRepeatedByASecondWorker(t *testing.T) {
	t.Parallel()
	const operations = 16
	var calls, onFirst, onSecond atomic.Int32
	held, release := context.WithCancel(t.Context())
	defer release()
	refunds := targettest.NewRefunds(t, intercept(http.MethodPost, func(http.ResponseWriter, *http.Request) bool {
		calls.Add(1)
		<-held.Done()
		return false
	}))
	s := start(t, "timeout: 2m, lag: 0s, dedupe_window: 1h, "+refunds.Config(), probe(&onFirst))
	for i := range operations {
		s.propose("job", fmt.Sprint("long/", i), refund)
	}
	brokertest.Eventually(t, "every call is in flight", func() bool { return calls.Load() == operations })

	// The newcomer takes over about half of the open operations.
	second := host.Options{Config: s.Config, Dir: s.Dir, NATS: s.NATS, Roles: []host.Role{host.Worker}, Log: slog.New(slog.NewTextHandler(io.Discard, nil))}
	probe(&onSecond)(&second)
	done := make(chan error, 1)
	go func() { done <- host.Run(t.Context(), second) }()
	t.Cleanup(func() { check(t, <-done) })
	probes := 0
	brokertest.Eventually(t, "the second worker is at work", func() bool {
		probes++
		s.propose("probe", fmt.Sprint("probe/", probes), `{}`)
		return onSecond.Load() >= 200
	})

	release()
	for i := range operations {
		s.expect(s.verified(fmt.Sprint("long/", i)), refunds.Count, tally{events.StatusCompleted, "succeeded", 1})
	}
	if calls.Load() != operations {
		t.Errorf("the target got %d calls, want %d", calls.Load(), operations)
	}
}

func TestTheMarkerIsOnTheThirdPage(t *testing.T) {
	t.Parallel()
	github := targettest.NewGitHub(t)
	github.Inject(conformance.LoseAnswer)
	github.ListStatus.Store(http.StatusForbidden)
	example, err := os.ReadFile("../../examples/github/countersign.yaml")
	check(t, err)
	s := startOn(t, strings.NewReplacer("https://api.github.com", github.URL,
		"{env: GITHUB_TOKEN}", fmt.Sprintf("{file: %q}", targettest.File(t, targettest.VendorToken))).Replace(string(example)))

	const id = "issue/case-7"
	s.propose("issue", "", `{"case":"7","title":"Login fails","body":"Steps"}`)
	_, err = s.Client("reviewer1").Approve(t.Context(), id, 1, "")
	check(t, err)
	s.verdict(id, "status_403")
	github.Fill(250, time.Now())
	github.ListStatus.Store(0)
	op := s.verified(id)
	s.expect(op, github.Count, tally{events.StatusCompleted, "unknown_outcome", 1})
	if op.Verdict.ExternalID != "1" {
		t.Errorf("the issue's number was not recovered: %+v", op.Verdict)
	}
}
