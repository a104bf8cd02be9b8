package cli

import (
	"context"
	"io"
	"log/slog"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/mcpserver"
)

type mcpCmd struct {
	RunID  string `name:"run" env:"COUNTERSIGN_RUN" help:"Run ID to put in each proposal's correlation."`
	Thread string `env:"COUNTERSIGN_THREAD" help:"Thread ID to put in each proposal's correlation."`
}

func (c *mcpCmd) Run(ctx context.Context, g *Globals) error {
	return g.session(func(s session) error {
		return mcpserver.New(mcpserver.Options{
			Client: s.client, Patience: g.Wait, Correlation: events.Correlation{Run: c.RunID, Thread: c.Thread},
			Log: slog.New(slog.NewTextHandler(g.Err, nil)),
		}).Run(ctx, &mcp.IOTransport{Reader: io.NopCloser(g.In), Writer: leftOpen{g.Out}})
	})
}

// leftOpen keeps the transport from closing a stream that the command does not own.
type leftOpen struct{ io.Writer }

func (leftOpen) Close() error { return nil }
