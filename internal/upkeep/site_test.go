package upkeep_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/cli"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/test/process"
)

// A refund over 100 needs a vote. The caller runs a wire, and a mail has no verifier.
const siteConfig = `
tenants:
  acme:
    projects:
      billing:
        principals:
          agent: {roles: [requester, executor]}
          ann:   {roles: [reviewer]}
          bob:   {roles: [reviewer]}
          ops:   {roles: [operator, auditor, admin]}
        policy:
          tiers: {high: {quorum: 1}}
          lifecycle: {erase: purge}
          actions:
            refund: {rules: [{when: "action.amount <= 100", then: allow}, {then: review, tier: high}]}
            wire:   {run_by: caller, rules: [{then: allow}]}
            mail:   {rules: [{then: allow}]}
        targets:
          refund: {timeout: 1s, lag: 0s, %[1]s}
          wire:   {timeout: 1s, lag: 0s, %[1]s}
          mail:   {http: {url: "%[2]s/refunds"}}
`

var eventually = process.Eventually

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is a running deployment, its target and its command line.
type site struct {
	*hosttest.Host
	t       *testing.T
	config  string
	refunds *targettest.Refunds
	// blind makes the target's lookup fail.
	blind atomic.Bool
	// stall, if set, is where the target's calls wait.
	stall atomic.Pointer[chan struct{}]
}

func start(t *testing.T, edits ...string) *site {
	t.Parallel()
	s := &site{t: t}
	s.refunds = targettest.NewRefunds(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet && s.blind.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			if stall := s.stall.Load(); stall != nil && r.Method == http.MethodPost {
				<-*stall
			}
			next.ServeHTTP(w, r)
		})
	})
	s.config = strings.NewReplacer(edits...).Replace(fmt.Sprintf(siteConfig, s.refunds.Config(), s.refunds.Server.URL))
	s.Host = hosttest.Start(t, s.config)
	return s
}

func (s *site) path(name string) string { return filepath.Join(filepath.Dir(s.Dir), name) }

func (s *site) try(args ...string) (string, int) {
	var out bytes.Buffer
	args = append([]string{"--dir", s.Dir}, args...)
	line := strings.Join(args[2:], " ")
	for _, command := range []string{"backup", "restore", "doctor", "keys rotate", "audit export", "audit csv", "audit journal"} {
		if strings.HasPrefix(line, command) {
			args = append(args, "--config", s.Config)
		}
	}
	code := cli.Main(s.t.Context(), args, strings.NewReader(""), &out, &out)
	return out.String(), code
}

func (s *site) run(args ...string) string {
	s.t.Helper()
	out, code := s.try(args...)
	if code != 0 {
		s.t.Fatalf("countersign %v: exit %d\n%s", args, code, out)
	}
	return out
}

func (s *site) refuses(want string, args ...string) {
	s.t.Helper()
	if out, code := s.try(args...); code == 0 || !strings.Contains(out, want) {
		s.t.Errorf("countersign %v: exit %d, want a failure with %q\n%s", args, code, want, out)
	}
}

func (s *site) ops(args ...string) string {
	s.t.Helper()
	return s.run(append(args, "--as", "ops")...)
}

func proposal(kind, id string, amount int) api.ProposeRequest {
	return api.ProposeRequest{Kind: kind, ID: id, Action: jsontext.Value(fmt.Sprintf(`{"amount":%d}`, amount)), Subjects: []string{id}}
}

func (s *site) propose(kind, id string, amount int) {
	s.t.Helper()
	must(s.Client("agent").Propose(s.t.Context(), proposal(kind, id, amount)))
}

func (s *site) approve(id string, version int) {
	s.t.Helper()
	must(s.Client("ann").Approve(s.t.Context(), id, version, ""))
}

func (s *site) await(id string, status events.Status) (op api.Operation) {
	s.t.Helper()
	ops := s.Client("ops")
	eventually(s.t, id+" is "+string(status), func() bool {
		op = must(ops.Get(s.t.Context(), id))
		return op.Status == status && op.Settled
	})
	return op
}

// wire runs a caller-run operation, which the caller itself sends to the target.
func (s *site) wire(id string) api.Operation {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	return must(s.Client("agent").Do(ctx, api.BeginRequest{ProposeRequest: proposal("wire", id, 5)}, func(ctx context.Context, a client.Attempt) (events.Result, error) {
		request := must(http.NewRequestWithContext(ctx, http.MethodPost, s.refunds.Server.URL+"/refunds", bytes.NewReader(a.Action)))
		request.Header.Set("Idempotency-Key", string(a.EffectID))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return events.Result{}, err
		}
		return events.Result{}, response.Body.Close()
	}))
}

// effects requires the target's own count for each id, over all of its versions.
func (s *site) effects(want map[string]int) {
	s.t.Helper()
	for id, n := range want {
		got := 0
		for version := 1; version <= 3; version++ {
			got += s.refunds.Count(events.EffectID("acme/billing", id, version))
		}
		if got != n {
			s.t.Errorf("the target has %d effects of %s, want %d", got, id, n)
		}
	}
}

func (s *site) recovery() (report api.RecoveryReport) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.ops("recovery", "status", "--json")), &report); err != nil {
		s.t.Fatal(err)
	}
	return report
}

func (s *site) metric(line string) bool {
	response, err := http.Get(s.HTTP + "/metrics")
	s.check(err)
	defer response.Body.Close()
	return bytes.Contains(must(io.ReadAll(response.Body)), []byte("\n"+line+"\n"))
}

func (s *site) log() *eventlog.Log {
	conn := must(broker.Dialer{URL: s.NATS, Keys: must(keys.Load(keys.Folder(s.Dir), keys.Admin)), Log: slog.New(slog.DiscardHandler)}.Connect(keys.Admin))
	s.t.Cleanup(conn.Close)
	return must(eventlog.Open(s.t.Context(), conn, "acme"))
}

func (s *site) checkpoints() checkpoint.Folder {
	return checkpoint.Folder(filepath.Join(s.Dir, "checkpoints"))
}

// keepCheckpoint waits for a checkpoint of the whole log, and copies it as an auditor would.
func (s *site) keepCheckpoint(name string) string {
	s.t.Helper()
	end := must(s.log().LastSeq(s.t.Context()))
	var signed []byte
	eventually(s.t, "a checkpoint covers the log", func() bool {
		signed = must(s.checkpoints().Read("acme"))
		return must(checkpoint.Peek(signed)).Size >= end
	})
	return s.write(name, signed)
}

func (s *site) write(name string, data []byte) string {
	s.check(os.WriteFile(s.path(name), data, 0o600))
	return s.path(name)
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) loseStore() {
	s.Stop()
	s.check(os.RemoveAll(broker.StoreFolder(s.Dir)))
}
