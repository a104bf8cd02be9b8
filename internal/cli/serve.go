package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/private"
)

// ServeCmd runs every role in one process.
type ServeCmd struct {
	Config string `env:"COUNTERSIGN_CONFIG" help:"The config file. The default is countersign.yaml, which a first start writes." placeholder:"FILE"`
	HTTP   string `name:"http" help:"Serve HTTP here instead of at listen.http." placeholder:"HOST:PORT"`
}

// Run serves until ctx ends.
func (c *ServeCmd) Run(ctx context.Context, g *Globals) error {
	if c.Config == "" {
		c.Config = config.DefaultFile
		if err := writeStarter(g); err != nil {
			return err
		}
	}
	var handler slog.Handler = slog.NewTextHandler(g.Err, nil)
	if g.JSON {
		handler = slog.NewJSONHandler(g.Err, nil)
	}
	return host.Run(ctx, host.Options{
		Config: c.Config, Dir: g.Dir, HTTP: c.HTTP, Log: slog.New(handler),
		Ready: func(address host.Address) {
			_ = show(g, address, func(w io.Writer, address host.Address) { c.greet(w, g.Dir, address) }) // A closed terminal is no reason to stop.
		},
	})
}

// writeStarter leaves a folder that has been served alone: the starter would add its own tenant to that log.
func writeStarter(g *Globals) error {
	_, missing := os.Stat(config.DefaultFile)
	if _, neverServed := datadir.ReadAddress(g.Dir); !errors.Is(missing, fs.ErrNotExist) || neverServed == nil {
		return nil
	}
	line(g.Err, "Writing a starter config to %s.", config.DefaultFile)
	return private.WriteFile(config.DefaultFile, config.Starter)
}

func (c *ServeCmd) greet(w io.Writer, dir string, address host.Address) {
	line(w, "Countersign is ready.")
	fields(w, "NATS", address.NATS, "HTTP", address.HTTP, "config", c.Config, "credentials", filepath.Join(dir, "creds"))
	line(w, "Next, in another terminal:")
	if dir != "data" {
		line(w, "  export COUNTERSIGN_DIR=%q", dir)
	}
	if text, _ := os.ReadFile(c.Config); !bytes.Equal(text, config.Starter) {
		line(w, "  countersign describe --as PRINCIPAL")
		return
	}
	line(w, "  countersign exec deploy --id deploy/v1 --as agent -- echo deployed    # runs once, however often you ask")
	line(w, `  countersign propose refund --action '{"order":"1042","amount":4200}' --as agent`)
	line(w, "  countersign approve refund/order-1042 --version 1 --as reviewer1")
	line(w, "  countersign approve refund/order-1042 --version 1 --as reviewer2")
	line(w, "  countersign await refund/order-1042 --timeout 30s --as agent")
	line(w, "To review in a browser instead: countersign link --as reviewer1")
	line(w, "The refund is a POST to the target in %s; point that at a service of yours first.", c.Config)
}
