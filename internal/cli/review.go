package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

// vote names the version that the person saw, so that an edit cannot slip under it.
type vote struct {
	reasoned
	Version int `required:"" help:"The version that you saw."`
}

type (
	approveCmd  struct{ vote }
	rejectCmd   struct{ vote }
	claimCmd    struct{ reasoned }
	escalateCmd struct{ reasoned }
	getCmd      struct{ target }
	historyCmd  struct{ target }
)

func (c *approveCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Approve, c.act(c.Version), printOperation)
}

func (c *rejectCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Reject, c.act(c.Version), printOperation)
}

func (c *claimCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Claim, c.act(0), printOperation)
}

func (c *escalateCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Escalate, c.act(0), printOperation)
}

func (c *getCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Get, c.ref(), printOperation)
}

type editCmd struct {
	vote
	tokenFlag
	Action string `required:"" help:"The whole new action: JSON, @FILE or -." placeholder:"JSON"`
}

func (c *editCmd) Run(ctx context.Context, g *Globals) error {
	action, err := g.readJSON("--action", c.Action)
	if err != nil {
		return err
	}
	return send(ctx, g, api.Edit, api.EditRequest{ActRequest: c.act(c.Version), Action: action, ResumeToken: c.ResumeToken}, printOperation)
}

type viewCmd struct {
	target
	Purpose string `required:"" help:"Why you need to see it, for the record."`
}

func (c *viewCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.View, api.ViewRequest{Ref: c.ref(), Purpose: c.Purpose}, func(w io.Writer, v api.SensitiveView) {
		fields(w, "content", string(v.Content), "discard by", when(v.ExpiresAt))
	})
}

func (c *historyCmd) Run(ctx context.Context, g *Globals) error {
	return g.session(func(s session) error {
		timeline, err := wholeTimeline(c.ref(), func(r api.HistoryRequest) (api.Timeline, error) { return call(ctx, s, api.History, r) })
		if err != nil {
			return err
		}
		return show(g, timeline, func(w io.Writer, t api.Timeline) {
			var rows [][]string
			for _, e := range t.Events {
				rows = append(rows, []string{strconv.Itoa(e.Revision), when(e.Time), string(e.Type), e.Gist()})
			}
			table(w, rows)
		})
	})
}

func wholeTimeline(ref api.Ref, page func(api.HistoryRequest) (api.Timeline, error)) (all api.Timeline, err error) {
	for request := (api.HistoryRequest{Ref: ref}); ; {
		part, err := page(request)
		all.Events = append(all.Events, part.Events...)
		if err != nil || !part.More {
			return all, err
		}
		request.After = all.Events[len(all.Events)-1].Revision
	}
}

type pageFlags struct {
	Kind   string `help:"Only this kind."`
	Limit  int    `default:"50" help:"How many to show."`
	Cursor string `help:"Go on from an earlier page."`
	All    bool   `help:"Show every page."`
}

// list fills the page: the service may answer with a short one when few rows match.
func (f pageFlags) list(ctx context.Context, g *Globals, request api.ListRequest, header []string, row func(api.Brief) []string) error {
	return g.session(func(s session) error {
		all := api.Page{Operations: []api.Brief{}, Cursor: f.Cursor}
		for first := true; first || (all.Cursor != "" && (f.All || len(all.Operations) < f.Limit)); first = false {
			request.Kind, request.Cursor, request.Limit = f.Kind, all.Cursor, api.MaxLimit
			if !f.All {
				request.Limit = min(f.Limit-len(all.Operations), api.MaxLimit)
			}
			page, err := call(ctx, s, api.List, request)
			if err != nil {
				return err
			}
			all = api.Page{Operations: append(all.Operations, page.Operations...), Cursor: page.Cursor, Lagging: all.Lagging || page.Lagging}
		}
		return show(g, all, func(w io.Writer, p api.Page) { printPage(w, p, header, row) })
	})
}

func printPage(w io.Writer, p api.Page, header []string, row func(api.Brief) []string) {
	rows := [][]string{header}
	for _, op := range p.Operations {
		rows = append(rows, row(op))
	}
	if len(p.Operations) == 0 {
		rows = [][]string{{"None."}}
	}
	table(w, rows)
	if p.Cursor != "" {
		line(w, "More: add --all, or --cursor %s", p.Cursor)
	}
	if p.Lagging {
		line(w, "The index is behind, so operations may be missing. Is review-projector running?")
	}
}

type listCmd struct {
	pageFlags
	Status    events.Status `help:"Only this status."`
	Tier      string        `help:"Only this tier."`
	Requester string        `help:"Only this principal's."`
	Mine      bool          `help:"Only reviews that you can decide now."`
}

func (c *listCmd) Run(ctx context.Context, g *Globals) error {
	request := api.ListRequest{Status: c.Status, Tier: c.Tier, Requester: c.Requester, Decidable: c.Mine}
	return c.list(ctx, g, request, []string{"ID", "STATUS", "VERSION", "VOTES", "CREATED", "SUMMARY"}, func(op api.Brief) []string {
		return []string{
			cmp.Or(op.ID, op.Handle), string(op.Status), strconv.Itoa(op.Version),
			fmt.Sprintf("%d/%d", op.Approvals, op.Quorum), when(op.CreatedAt), cmp.Or(op.Summary, op.Kind),
		}
	})
}
