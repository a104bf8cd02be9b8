// Package sandbox runs a real Countersign on a throwaway folder and free loopback
// ports, with every shipped default, for the demo, the benchmark and examples.
package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
)

// Sandbox is a running host.
type Sandbox struct {
	host.Address
	// Options hold the paths of the config and the data folder.
	Options host.Options
	root    string
	stop    func() error
}

// Start runs a host on the text of a config that has no listen section. The
// folder is made under parent, or under the system's temporary folder.
func Start(ctx context.Context, parent, text string, o host.Options) (*Sandbox, error) {
	root, err := os.MkdirTemp(parent, "countersign-")
	if err != nil {
		return nil, err
	}
	o.Config, o.Dir = filepath.Join(root, config.DefaultFile), filepath.Join(root, "data")
	if o.Log == nil {
		o.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	s := &Sandbox{Options: o, root: root, stop: func() error { return nil }}
	if err = os.WriteFile(o.Config, []byte("listen: {nats: \"127.0.0.1:0\", http: \"127.0.0.1:0\"}\n"+text), 0o600); err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Restart stops the host and starts it on the same folder. Its ports change.
func (s *Sandbox) Restart(ctx context.Context) (err error) {
	if err := s.stop(); err != nil {
		return err
	}
	s.Address, s.stop, err = host.Start(ctx, s.Options)
	return err
}

// Client connects as one of the config's principals.
func (s *Sandbox) Client(scope events.Scope, name string) (*client.Client, error) {
	return datadir.Connect(s.NATS, s.Options.Dir, scope, name)
}

// Close stops the host and removes its folder.
func (s *Sandbox) Close() error { return errors.Join(s.stop(), os.RemoveAll(s.root)) }
