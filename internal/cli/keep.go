package cli

import (
	"cmp"
	"context"
	"errors"
	"io"

	"countersign.example/countersign/api"
)

type originFlags struct {
	Source  string `help:"The id of a source receipt."`
	Subject string `help:"A subject, such as a customer ID."`
}

type holdCmd struct {
	ID string `arg:"" optional:"" help:"The operation's id."`
	originFlags
	Reason string `help:"Why, for the record of an operation."`
	Lift   bool   `help:"Lift the hold."`
}

func (c *holdCmd) Run(ctx context.Context, g *Globals) error {
	switch {
	case (c.ID == "") == (c.originFlags == originFlags{}):
		return errors.New("give an id, --source or --subject")
	case c.ID == "":
		return send(ctx, g, api.HoldSource, api.HoldSourceRequest{Origin: api.Origin(c.originFlags), Lift: c.Lift}, printChanged)
	}
	request := api.HoldRequest{ReasonRequest: api.ReasonRequest{Ref: api.Ref{ID: c.ID}, Reason: c.Reason}, Lift: c.Lift}
	return send(ctx, g, api.Hold, request, printRemoval)
}

type (
	deleteCmd struct{ reasoned }
	purgeCmd  struct{ target }
	exportCmd struct{ target }
)

func (c *deleteCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Delete, c.request(), printRemoval)
}

func (c *purgeCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Purge, c.ref(), printRemoval)
}

func (c *exportCmd) Run(ctx context.Context, g *Globals) error {
	return g.session(func(s session) (err error) {
		var all api.Dossier
		all.Timeline, err = wholeTimeline(c.ref(), func(r api.HistoryRequest) (api.Timeline, error) {
			part, err := call(ctx, s, api.Export, r)
			all.Operation = part.Operation
			return part.Timeline, err
		})
		if err != nil {
			return err
		}
		return g.printJSON(all)
	})
}

type eraseCmd struct {
	originFlags
	DryRun bool `help:"Show what would be erased, and what would stop it."`
}

func (c *eraseCmd) Run(ctx context.Context, g *Globals) error {
	return g.session(func(s session) error {
		var all api.Erasure
		for request := (api.EraseRequest{Origin: api.Origin(c.originFlags), DryRun: c.DryRun}); ; {
			part, err := call(ctx, s, api.Erase, request)
			if err != nil {
				return err
			}
			part.Items = append(all.Items, part.Items...) //nolint:gocritic // The page becomes the total.
			if all, request.Cursor = part, part.Cursor; part.Cursor == "" {
				return cmp.Or(show(g, all, printErasure), refusedAmong(all.Items))
			}
		}
	})
}

func printErasure(w io.Writer, e api.Erasure) {
	printBatch(w, e.Batch)
	if e.DryRun {
		line(w, "This was a dry run: nothing has changed.")
	}
	if !e.Purges {
		line(w, "The lifecycle rule erases by tombstone, so content stays stored until each operation is purged.")
	}
}
