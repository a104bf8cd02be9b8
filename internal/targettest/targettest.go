// Package targettest runs real targets on loopback for tests. Each can misbehave
// on request and counts its own effects.
package targettest

import (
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
	"time"

	"go.yaml.in/yaml/v3"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/internal/targets"
)

// Parse decodes YAML strictly.
func Parse[T any](t testing.TB, text string) (config T) {
	t.Helper()
	dec := yaml.NewDecoder(strings.NewReader(text))
	dec.KnownFields(true)
	if err := dec.Decode(&config); err != nil {
		t.Fatal(err)
	}
	return config
}

// Build makes a target from its YAML and closes it when the test ends.
func Build(t testing.TB, text string) *targets.Target {
	t.Helper()
	return Open(t, Parse[targets.Config](t, text), targets.Env{})
}

// Open makes a target and closes it when the test ends.
func Open(t testing.TB, config targets.Config, env targets.Env) *targets.Target {
	t.Helper()
	target, err := targets.Build("test", config, env)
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

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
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
