package cli

import (
	"context"
	"io"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

type runCmd struct {
	Mark markCmd `cmd:"" help:"Add an attempt marker to your run's journal."`
	Seal sealCmd `cmd:"" help:"Seal a run's journal."`
}

type markCmd struct {
	ID         string        `arg:"" help:"The run's ID, as given to begin."`
	Number     int           `required:"" help:"The marker's place in the run, from 1."`
	EffectID   events.Digest `required:"" help:"The effect ID that begin gave."`
	Attempt    int           `default:"1" help:"The attempt that begin gave."`
	Supervisor string        `help:"A principal who may also seal the run."`
}

func (c *markCmd) Run(ctx context.Context, g *Globals) error {
	marker := events.RunMarker{Number: c.Number, EffectID: c.EffectID, Attempt: c.Attempt}
	return send(ctx, g, api.Mark, api.MarkRequest{Run: c.ID, RunMarker: marker, Supervisor: c.Supervisor}, printChanged)
}

type sealCmd struct {
	ID      string `arg:"" help:"The run's ID."`
	Harness string `help:"The principal whose run it is, if not you."`
	Count   int    `help:"How many markers were sent, if you know."`
}

func (c *sealCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Seal, api.SealRequest{Run: c.ID, Harness: c.Harness, Count: c.Count}, func(w io.Writer, r api.SealedRun) {
		line(w, "Sealed with %d markers. Gapless: %v.", r.Markers, r.Gapless)
	})
}
