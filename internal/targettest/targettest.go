// Package targettest runs real targets on loopback for tests. Each can misbehave
// on request and counts its own effects.
package targettest

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/verifiers"
)

// Load reads the members of one entry of targets, in YAML's flow style, as a config file would be read.
func Load(members string) (targets.Config, error) {
	c, err := config.Parse("countersign.yaml", []byte("tenants: {acme: {projects: {billing: {targets: {test: {"+members+"}}}}}}"))
	if err != nil {
		return targets.Config{}, err
	}
	return c.Tenants["acme"].Projects["billing"].Targets["test"], nil
}

// Parse is Load for members that must be valid.
func Parse(t testing.TB, members string) targets.Config {
	t.Helper()
	c, err := Load(members)
	must(t, err)
	return c
}

// Build makes a target from its members and closes it when the test ends.
func Build(t testing.TB, members string) *targets.Target {
	t.Helper()
	return Open(t, Parse(t, members), targets.Env{})
}

// Example makes the target of an example's config, with its vendor's URL replaced.
func Example(t testing.TB, kind, vendor, standIn string) *targets.Target {
	t.Helper()
	text, err := os.ReadFile(config.DefaultFile)
	must(t, err)
	c, err := config.Parse(config.DefaultFile, bytes.ReplaceAll(text, []byte(vendor), []byte(standIn)))
	must(t, err)
	project, _ := c.Project(c.Scopes()[0])
	settings := project.Targets[kind]
	if !strings.HasPrefix(settings.HTTP.URL, standIn) || !strings.HasPrefix(settings.Verify.HTTP.URL, standIn) {
		t.Fatal("the example would reach a server other than the stand-in")
	}
	return Open(t, settings, targets.Env{})
}

// Verifier is a target's verifier, with its limits and screening.
func Verifier(target *targets.Target) verifiers.Func {
	return func(ctx context.Context, q verifiers.Query) events.Verdict {
		return target.Verify(ctx, q, target.Terms.Digest)
	}
}

// Verify asks a target about an effect for which no result is known.
func Verify(t testing.TB, target *targets.Target, effect connectors.Effect) events.Verdict {
	t.Helper()
	return Verifier(target)(t.Context(), verifiers.Query{Effect: effect})
}

// Expect fails the test unless the verdict has the answer and the reason.
func Expect(t testing.TB, verdict events.Verdict, answer events.Answer, reason string) {
	t.Helper()
	if verdict.Answer != answer || verdict.Reason != reason {
		t.Errorf("the verdict is %s (%s), want %s (%s)", verdict.Answer, verdict.Reason, answer, reason)
	}
}

// Effect makes a new effect from the text of an action.
func Effect(action string) connectors.Effect { return conformance.Effect([]byte(action)) }

// Open makes a target and closes it when the test ends.
func Open(t testing.TB, settings targets.Config, env targets.Env) *targets.Target {
	t.Helper()
	target, err := targets.Build("test", settings, env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(target.Close)
	return target
}

// File writes a file that lasts as long as the test, and gives its path.
func File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Authority writes the certificate of a TLS test server to a file.
func Authority(t testing.TB, server *httptest.Server) string {
	t.Helper()
	return File(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

// Serve starts an HTTP server that lasts as long as the test.
func Serve(t testing.TB, handler http.Handler) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// Answer is a handler with one answer. headers alternates names and values.
func Answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i+1 < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// faults is the fault that a target is set to, and how often it has struck.
type faults struct {
	faultMu sync.Mutex
	fault   conformance.Fault
	fired   int
	stop    func()
}

// Inject sets how the target behaves from now on. Down is for good.
func (f *faults) Inject(fault conformance.Fault) {
	f.faultMu.Lock()
	f.fault = fault
	f.faultMu.Unlock()
	if fault == conformance.Down {
		f.stop()
	}
}

// Fired is how many calls have met a fault.
func (f *faults) Fired() int {
	f.faultMu.Lock()
	defer f.faultMu.Unlock()
	return f.fired
}

func (f *faults) strike() conformance.Fault {
	f.faultMu.Lock()
	defer f.faultMu.Unlock()
	if f.fault != conformance.Healthy {
		f.fired++
	}
	return f.fault
}
