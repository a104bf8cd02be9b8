// Package hosttest runs all of Countersign inside a test: an embedded server
// with the shipped accounts, on free loopback ports and a temporary folder.
package hosttest

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
)

// Host is a running host. It stops when the test ends.
type Host struct {
	host.Address
	// Dir is the data folder, and Config the config file's path.
	Dir, Config string

	t       testing.TB
	options host.Options
	stop    func() error
}

// Start runs a host on the text of a config, whose listen line it replaces.
// The functions can set plug-ins, roles or a logger.
func Start(t testing.TB, text string, with ...func(*host.Options)) *Host {
	t.Helper()
	root := t.TempDir()
	h := &Host{t: t, Dir: filepath.Join(root, "data"), Config: filepath.Join(root, config.DefaultFile)}
	h.options = host.Options{
		Config: h.Config, Dir: h.Dir, HTTP: "127.0.0.1:0",
		Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, change := range with {
		change(&h.options)
	}
	h.WriteConfig(text)
	t.Cleanup(h.Stop)
	h.start()
	return h
}

var listenSection = regexp.MustCompile(`(?m)^listen:.*(\n[ ]+\S.*)*`)

// WriteConfig replaces the config file, which a running host reloads.
func (h *Host) WriteConfig(text string) {
	h.t.Helper()
	address := "127.0.0.1:0"
	if h.NATS != "" {
		address = strings.TrimPrefix(h.NATS, "nats://") // Clients reconnect to the same port.
	}
	text = strings.TrimRight(listenSection.ReplaceAllString(text, ""), "\n") + "\nlisten: {nats: \"" + address + "\"}\n"
	if err := os.WriteFile(h.Config, []byte(text), 0o600); err != nil {
		h.t.Fatal(err)
	}
}

func (h *Host) start() {
	h.t.Helper()
	var err error
	if h.Address, h.stop, err = host.Start(context.Background(), h.options); err != nil {
		h.t.Fatalf("the host did not start: %v", err)
	}
}

// Stop shuts the host down as SIGTERM would. It is safe to repeat.
func (h *Host) Stop() {
	h.t.Helper()
	if h.stop == nil {
		return
	}
	if err := h.stop(); err != nil {
		h.t.Errorf("the host failed: %v", err)
	}
	h.stop = nil
}

// Restart stops the host if it runs, and starts it on the same folder and NATS port.
func (h *Host) Restart() {
	h.t.Helper()
	h.Stop()
	text, err := os.ReadFile(h.Config)
	if err != nil {
		h.t.Fatal(err)
	}
	h.WriteConfig(string(text))
	h.start()
}

// Credentials reads a seeded principal's credentials. The name is
// "tenant/project/name", or the bare name in the config's first project.
func (h *Host) Credentials(name string) client.Credentials {
	h.t.Helper()
	c, err := config.Load(h.Config)
	if err != nil {
		h.t.Fatal(err)
	}
	scope := c.Scopes()[0]
	if parts := strings.Split(name, "/"); len(parts) == 3 {
		scope, name = events.Scope{Tenant: parts[0], Project: parts[1]}, parts[2]
	}
	credentials, err := client.ReadCredentials(datadir.CredentialsFile(h.Dir, scope, name))
	if err != nil {
		h.t.Fatal(err)
	}
	return credentials
}

// Client connects as a seeded principal, named as for Credentials, until the test ends.
func (h *Host) Client(name string) *client.Client {
	h.t.Helper()
	c, err := client.Connect(h.NATS, h.Credentials(name))
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(c.Close)
	return c
}
