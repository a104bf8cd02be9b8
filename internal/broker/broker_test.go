package broker_test

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/keys"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// standalone starts a server from the shipped files, with one piece of one file replaced.
func standalone(t *testing.T, set *keys.Set, file, old, with string) string {
	t.Helper()
	dir := t.TempDir()
	if err := broker.WriteConfig(dir, set); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "nats", file)
	text := string(must(os.ReadFile(path)))
	if !strings.Contains(text, old) {
		t.Fatalf("%s has no %q", file, old)
	}
	if err := os.WriteFile(path, []byte(strings.Replace(text, old, with, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	options := must(server.ProcessConfigFile(broker.ConfigFile(dir)))
	options.Port, options.StoreDir, options.NoSigs = server.RANDOM_PORT, dir, true
	s := must(server.NewServer(options))
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s.ClientURL()
}

func TestRolesRefuseAnUnsafeServer(t *testing.T) {
	t.Parallel()
	set := must(keys.Generate())
	for _, c := range []struct{ name, file, old, new, want string }{
		{"as shipped", "server.conf", "", "", ""},
		{"lazy fsync", "server.conf", "sync_interval: always", "", "sync_interval: always"},
		{"no report", "accounts.conf", `to: "countersign.server.jsz"`, `to: "elsewhere"`, "whether it fsyncs"},
		{"anonymous clients", "accounts.conf", "system_account: SYS", "system_account: SYS\nno_auth_user: $KEY_EXT_SOURCE", "admits anonymous clients"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dialer := broker.Dialer{URL: standalone(t, set, c.file, c.old, c.new), Keys: set, Log: quiet}
			conn := must(dialer.Connect(keys.Worker))
			defer conn.Close()
			if err := dialer.Check(t.Context(), conn); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestEmbeddedServerPassesTheSameCheck(t *testing.T) {
	t.Parallel()
	set := must(keys.Generate())
	s := must(broker.Start(t.TempDir(), "127.0.0.1:0", set, quiet))
	dialer := broker.Dialer{URL: s.URL(), Keys: set, Log: quiet}
	conn := must(dialer.Connect(keys.Admin))
	if err := dialer.Check(t.Context(), conn); err != nil {
		t.Error(err)
	}
	conn.Close()
	s.Stop()
	if _, err := dialer.Connect(keys.Admin); err == nil || !strings.Contains(err.Error(), "cannot reach the NATS server at "+dialer.URL) {
		t.Errorf("a stopped server gave %v", err)
	}
}

func TestPortInUse(t *testing.T) {
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	_, err := broker.Start(t.TempDir(), taken.Addr().String(), must(keys.Generate()), quiet)
	if err == nil || !strings.Contains(err.Error(), "address already in use") || !strings.Contains(err.Error(), "listen.nats") {
		t.Errorf("got %v", err)
	}
}
