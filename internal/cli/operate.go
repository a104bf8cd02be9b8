package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

type (
	unknownsCmd   struct{ pageFlags }
	verifyCmd     struct{ target }
	compensateCmd struct{ reasoned }
	closeCmd      struct{ reasoned }
)

func (c *unknownsCmd) Run(ctx context.Context, g *Globals) error {
	return c.list(ctx, g, api.ListRequest{Unknown: true}, []string{"ID", "SINCE", "EFFECT ID", "WHAT TO DO"}, func(op api.Brief) []string {
		return []string{op.ID, when(op.UnknownSince), string(op.EffectID), op.Advice}
	})
}

func (c *verifyCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Verify, c.ref(), printOperation)
}

func (c *compensateCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Compensate, api.CompensateRequest{Ref: c.ref(), Reason: c.Reason}, printOperation)
}

func (c *closeCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Close, c.request(), printRemoval)
}

type resolveCmd struct {
	IDs          []string `arg:"" optional:"" name:"id" sep:"none" help:"The operations' ids."`
	From         string   `help:"A file with one id a line, or - for standard input." placeholder:"FILE"`
	Happened     bool     `xor:"word" required:"" help:"The effect is at the target."`
	DidNotHappen bool     `xor:"word" required:"" help:"The effect is not at the target."`
	Reason       string   `required:"" help:"Why you say so."`
	Evidence     string   `required:"" help:"Where someone else can check it: a link, a ticket, a statement line."`
}

func (c *resolveCmd) request(id string) api.ResolveRequest {
	return api.ResolveRequest{ActRequest: api.ActRequest{Ref: api.Ref{ID: id}, Reason: c.Reason}, Happened: &c.Happened, Evidence: c.Evidence}
}

func (c *resolveCmd) Run(ctx context.Context, g *Globals) error {
	switch {
	case c.From != "":
		err := g.open(c.From, func(r io.Reader) error {
			lines := bufio.NewScanner(r)
			for lines.Scan() {
				if id := strings.TrimSpace(lines.Text()); id != "" {
					c.IDs = append(c.IDs, id)
				}
			}
			return lines.Err()
		})
		if err != nil {
			return err
		}
	case len(c.IDs) == 0:
		return errors.New("give one or more ids, or --from FILE")
	case len(c.IDs) == 1:
		return send(ctx, g, api.Resolve, c.request(c.IDs[0]), printOperation)
	}
	return g.session(func(s session) error {
		return eachID(s, c.IDs, func(id string) (api.Operation, error) { return call(ctx, s, api.Resolve, c.request(id)) })
	})
}

type pauseCmd struct {
	Kind      string `help:"Only this action kind."`
	Requester string `help:"Only this principal's operations."`
	Lift      bool   `help:"Lift the pause that has the same kind and requester."`
}

func (c *pauseCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Pause, api.PauseRequest{Pause: events.Pause{Kind: c.Kind, Requester: c.Requester}, Lift: c.Lift}, printChanged)
}
