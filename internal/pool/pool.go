// Package pool is the command line that the four single-role commands share.
package pool

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"countersign.example/countersign/host"
)

type flags struct {
	Config string `default:"countersign.yaml" env:"COUNTERSIGN_CONFIG" help:"The config file."`
	Dir    string `default:"data" env:"COUNTERSIGN_DIR" help:"The folder whose keys/ holds this pool's keys."`
	NATS   string `name:"nats" placeholder:"URL" help:"The NATS server (default: the config's nats.url, or else listen.nats)."`
	HTTP   string `name:"http" placeholder:"HOST:PORT" help:"Where to serve /metrics, /healthz and /readyz (default: listen.http for review-service, a free port for the others)."`
}

// Main runs one role until a signal stops it, and exits.
func Main(role host.Role, description string) {
	Tune()
	var f flags
	command := kong.Parse(&f, kong.Name(string(role)), kong.Description(description))
	log := slog.New(slog.NewTextHandler(os.Stderr, nil)).With("role", role)
	command.FatalIfErrorf(host.Run(SignalContext(), host.Options{
		Config: f.Config, Dir: f.Dir, Roles: []host.Role{role}, NATS: f.NATS, HTTP: f.HTTP, Log: log,
		Ready: func(address host.Address) { log.Info("ready", "http", address.HTTP) },
	}))
}

// SignalContext ends at the first SIGINT or SIGTERM. A second one ends the process at once.
func SignalContext() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}
