package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"runtime/pprof"

	"countersign.example/countersign/host"
	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/demo"
)

type demoCmd struct{}

func (*demoCmd) Run(ctx context.Context, g *Globals) error { return demo.Run(ctx, g.Out) }

type demoWorkerCmd struct {
	Config string `arg:""`
	Server string `arg:""`
}

func (c *demoWorkerCmd) Run(ctx context.Context, g *Globals) error {
	log := slog.New(slog.NewTextHandler(g.Err, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return host.Run(ctx, host.Options{Config: c.Config, Dir: g.Dir, NATS: c.Server, Roles: []host.Role{host.Worker}, Log: log})
}

type benchCmd struct {
	Callers     int    `default:"256" help:"How many callers run at once."`
	Operations  int    `default:"10000" help:"How many operations they run in all."`
	Tenants     int    `default:"1" help:"How many tenants the callers are spread over."`
	ActionBytes int    `default:"500" help:"The size of each action."`
	Under       string `type:"existingdir" help:"Make the throwaway store in this folder, to time its disk." placeholder:"DIR"`
	CPUProfile  string `name:"cpu-profile" help:"Write a CPU profile." placeholder:"FILE"`
}

func (c *benchCmd) Run(ctx context.Context, g *Globals) error {
	if min(c.Callers, c.Operations, c.Tenants, c.ActionBytes) < 1 {
		return errors.New("--callers, --operations, --tenants and --action-bytes must be at least 1")
	}
	if c.CPUProfile != "" {
		file, err := os.Create(c.CPUProfile)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // A profile that is cut short does not open.
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	result, err := bench.Throwaway(ctx, c.Under, c.Tenants, bench.Load{Callers: c.Callers, Operations: c.Operations, ActionBytes: c.ActionBytes})
	if err != nil {
		return err
	}
	return show(g, result, func(w io.Writer, r bench.Result) {
		line(w, "%d operations by %d callers in %.2f s: %.0f a second", r.Operations, r.Callers, r.Seconds, r.PerSecond)
		line(w, "Latency: median %.2f ms, 99th percentile %.2f ms", r.P50, r.P99)
		line(w, "Effects counted by the target: %d", r.Effects)
	})
}
