package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

// groundsFlags are what a proposal may rest on.
type groundsFlags struct {
	Presentation string `help:"JSON that reviewers see as your words." placeholder:"JSON"`
	Source       string `name:"source-receipt" help:"The upstream decision: {\"id\",\"digest\"}." placeholder:"JSON"`
	Evidence     string `help:"Evidence pins: [{\"id\",\"version\",\"digest\"}]." placeholder:"JSON"`
	RunID        string `name:"run" help:"Correlation: the agent's run."`
	Thread       string `help:"Correlation: the thread."`
	Trace        string `help:"Correlation: the trace."`
	ToolCall     string `help:"Correlation: the tool call."`
}

func (f groundsFlags) read(g *Globals) (grounds events.Grounds, err error) {
	grounds.Correlation = events.Correlation{Run: f.RunID, Thread: f.Thread, Trace: f.Trace, ToolCall: f.ToolCall}
	grounds.Presentation, err = g.readJSON("--presentation", f.Presentation)
	return grounds, cmp.Or(err, decodeFlag(g, "--source-receipt", f.Source, &grounds.Source), decodeFlag(g, "--evidence", f.Evidence, &grounds.Evidence))
}

func decodeFlag[T any](g *Globals, flag, value string, into *T) error {
	data, err := g.readJSON(flag, value)
	if data == nil {
		return err
	}
	if err := json.Unmarshal(data, into, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

type tokenFlag struct {
	ResumeToken string `env:"COUNTERSIGN_RESUME_TOKEN" help:"The secret that a caller-run operation is bound to."`
}

// proposalFlags are all of a proposal but its action.
type proposalFlags struct {
	Kind    string   `arg:"" help:"The action's kind, as the policy lists it."`
	ID      string   `help:"The business key; a policy that derives ids ignores it."`
	Subject []string `sep:"none" help:"A reference, such as a customer ID, for erasure to find. Repeatable."`
	Tier    string   `help:"Ask for a stricter tier."`
	groundsFlags
	tokenFlag
}

func (f proposalFlags) read(g *Globals, action string) (api.ProposeRequest, error) {
	r := api.ProposeRequest{Kind: f.Kind, ID: f.ID, Subjects: f.Subject, Tier: f.Tier, ResumeToken: f.ResumeToken}
	var actionErr, groundsErr error
	r.Action, actionErr = g.readJSON("--action", action)
	r.Grounds, groundsErr = f.groundsFlags.read(g)
	return r, cmp.Or(actionErr, groundsErr)
}

type proposeCmd struct {
	proposalFlags
	Action string `required:"" help:"JSON, @FILE, or - for standard input." placeholder:"JSON"`
}

func (c *proposeCmd) Run(ctx context.Context, g *Globals) error {
	request, err := c.read(g, c.Action)
	if err != nil {
		return err
	}
	return send(ctx, g, api.Propose, request, printOperation)
}

type awaitCmd struct {
	target
	Timeout time.Duration `default:"30s" help:"How long to wait."`
}

func (c *awaitCmd) Run(ctx context.Context, g *Globals) error {
	return g.session(func(s session) error {
		// However short the wait, the first look gets the time that any command gets.
		op, err := call(ctx, s, api.Get, c.ref())
		if err != nil {
			return err
		}
		if !op.Settled {
			ctx, cancel := context.WithTimeout(ctx, c.Timeout)
			defer cancel()
			later, err := s.client.AwaitRef(ctx, c.ref())
			if err != nil && ctx.Err() == nil {
				return err
			}
			if later.Status != "" {
				op = later
			}
		}
		switch err := show(g, op, printOperation); {
		case err != nil || op.Confirmed:
			return err
		case op.Settled:
			return shown{errors.New(op.Advice)}
		}
		return shown{fmt.Errorf("still %s after %s", op.Status, c.Timeout)}
	})
}

type cancelCmd struct {
	reasoned
	Version int `help:"Cancel only if this is still the current version."`
}

func (c *cancelCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.Cancel, c.act(c.Version), printOperation)
}

type reopenCmd struct {
	ID        string `arg:"" optional:"" help:"The operation's id."`
	Version   int    `help:"The version that the new one replaces."`
	Action    string `help:"A new action; the default is the last one." placeholder:"JSON"`
	Blocked   bool   `help:"Reopen every blocked operation instead."`
	Kind      string `help:"With --blocked, only this kind."`
	Reason    string `help:"Why, for the record."`
	Requester string `help:"Who takes over where the requester may no longer request it."`
	groundsFlags
	tokenFlag
}

func (c *reopenCmd) Run(ctx context.Context, g *Globals) error {
	if c.Blocked == (c.ID != "") {
		return errors.New("give an id and --version, or --blocked")
	}
	if c.Blocked {
		return g.session(func(s session) error { return c.reopenBlocked(ctx, s) })
	}
	request := api.ReopenRequest{
		ActRequest:  api.ActRequest{Ref: api.Ref{ID: c.ID}, Version: c.Version, Reason: c.Reason},
		ResumeToken: c.ResumeToken, Requester: c.Requester,
	}
	var actionErr, groundsErr error
	request.Action, actionErr = g.readJSON("--action", c.Action)
	request.Grounds, groundsErr = c.read(g)
	if err := cmp.Or(actionErr, groundsErr); err != nil {
		return err
	}
	return send(ctx, g, api.Reopen, request, printOperation)
}

func (c *reopenCmd) reopenBlocked(ctx context.Context, s session) error {
	var all api.Batch
	for request := (api.ReopenBlockedRequest{Kind: c.Kind, Reason: c.Reason, Requester: c.Requester}); ; {
		batch, err := call(ctx, s, api.ReopenBlocked, request)
		if err != nil {
			return err
		}
		all.Items = append(all.Items, batch.Items...)
		if request.Cursor = batch.Cursor; batch.Cursor == "" {
			return cmp.Or(show(s.Globals, all, printBatch), refusedAmong(all.Items))
		}
	}
}

type convertCmd struct {
	Kind    string `arg:"" help:"The kind of action that the result's outcome is."`
	File    string `arg:"" help:"The result as JSON, or - for standard input."`
	Propose bool   `help:"Propose it, instead of printing the proposal."`
}

func (c *convertCmd) Run(ctx context.Context, g *Globals) error {
	var result policy.EngineResult
	if err := decodeFlag(g, c.File, "@"+c.File, &result); err != nil {
		return err
	}
	converted, err := policy.Convert(result)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	request := api.ProposeRequest{Kind: c.Kind, ID: converted.ID, Action: converted.Action, Grounds: converted.Grounds}
	if !c.Propose {
		return g.printJSON(request)
	}
	return send(ctx, g, api.Propose, request, printOperation)
}
