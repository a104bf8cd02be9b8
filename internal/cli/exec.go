package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
)

type leaseFlag struct {
	Lease time.Duration `default:"10s" help:"How long the attempt counts as running without a renewal."`
}

// commandAction is the action of `countersign exec`.
type commandAction struct {
	Argv []string `json:"argv"`
}

type execCmd struct {
	proposalFlags
	leaseFlag
	Command []string `arg:"" sep:"none" help:"The command and its arguments, after --."`
}

func (c *execCmd) Run(ctx context.Context, g *Globals) error {
	request, err := c.read(g, "")
	if err != nil {
		return err
	}
	if request.Action, err = json.Marshal(commandAction{c.Command}); err != nil {
		return errors.New("the command's arguments must be valid UTF-8")
	}
	return g.session(func(s session) error {
		s.client.OnWait(func(op api.Operation) { line(g.Err, "countersign: %s: %s", op.ID, op.Advice) })
		ran := false
		op, err := s.client.Do(ctx, api.BeginRequest{ProposeRequest: request, Lease: events.Duration(c.Lease)},
			func(ctx context.Context, attempt client.Attempt) (events.Result, error) {
				ran = true
				return g.runCommand(ctx, attempt)
			})
		switch {
		case op.Status == "":
			return err
		case g.JSON:
			err = cmp.Or(g.printJSON(op), err)
		case err == nil && !ran:
			line(g.Err, "countersign: %s was done before, so the command did not run.", op.ID)
		}
		if err != nil {
			return shown{fmt.Errorf("%w\n%s: %s", err, op.ID, op.Advice)}
		}
		return nil
	})
}

// runCommand runs the approved argv, which an edit may have changed, with no shell.
func (g *Globals) runCommand(ctx context.Context, attempt client.Attempt) (events.Result, error) {
	var action commandAction
	if err := json.Unmarshal(attempt.Action, &action); err != nil || len(action.Argv) == 0 {
		return events.Result{Class: "bad-action"}, fmt.Errorf("%w: the approved action has no argv", client.ErrNotSent)
	}
	cmd := exec.CommandContext(ctx, action.Argv[0], action.Argv[1:]...) //nolint:gosec // Running it is the point.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = g.In, g.Out, g.Err
	if g.JSON {
		cmd.Stdout = g.Err // Standard output holds the one JSON document.
	}
	cmd.Env = append(os.Environ(), "COUNTERSIGN_EFFECT_ID="+string(attempt.EffectID))
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 2*time.Second
	if err := cmd.Start(); err != nil {
		return events.Result{Class: "not-started"}, fmt.Errorf("%w: %w", client.ErrNotSent, err)
	}
	if err := cmd.Wait(); !cmd.ProcessState.Success() {
		return events.Result{Class: "exit-status", Status: cmd.ProcessState.ExitCode()}, err
	}
	return events.Result{}, nil
}

type nonceFlag struct {
	Nonce string `required:"" env:"COUNTERSIGN_NONCE" help:"A fresh random value for this attempt; never store it."`
}

type beginCmd struct {
	proposalFlags
	nonceFlag
	leaseFlag
	Action string `help:"Propose this if need be: JSON, @FILE or -." placeholder:"JSON"`
}

func (c *beginCmd) Run(ctx context.Context, g *Globals) error {
	request, err := c.read(g, c.Action)
	if err != nil {
		return err
	}
	return send(ctx, g, api.Begin, api.BeginRequest{ProposeRequest: request, Nonce: c.Nonce, Lease: events.Duration(c.Lease)}, printOperation)
}

type renewCmd struct {
	target
	nonceFlag
	leaseFlag
}

func (c *renewCmd) Run(ctx context.Context, g *Globals) error {
	request := api.RenewRequest{Ref: c.ref(), Nonce: c.Nonce, Lease: events.Duration(c.Lease)}
	return send(ctx, g, api.Renew, request, func(w io.Writer, op api.Step) { line(w, "The lease runs until %s.", when(op.LeaseUntil)) })
}

type finishCmd struct {
	target
	nonceFlag
	Outcome    events.OutcomeKind `required:"" enum:"succeeded,failed_before_send,failed_after_send,unknown_outcome" help:"One of: ${enum}."`
	ExternalID string             `help:"The target's ID for what was made."`
	Status     int                `help:"The target's status code."`
	Fields     string             `help:"Result fields to keep." placeholder:"JSON"`
}

func (c *finishCmd) Run(ctx context.Context, g *Globals) error {
	result := events.Result{Outcome: c.Outcome, ExternalID: c.ExternalID, Status: c.Status}
	var err error
	if result.Fields, err = g.readJSON("--fields", c.Fields); err != nil {
		line(g.Err, "countersign: the fields are dropped: %v", err)
		result.Dropped = true
	}
	return send(ctx, g, api.Finish, api.FinishRequest{Ref: c.ref(), Nonce: c.Nonce, Result: result}, printOperation)
}
