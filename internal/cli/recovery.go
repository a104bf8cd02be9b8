package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"countersign.example/countersign/api"
	"countersign.example/countersign/review"
)

type recoveryCmd struct {
	Status  recoveryStatusCmd  `cmd:"" help:"Show the recovery, the principals to confirm and the operations that are held."`
	Confirm recoveryConfirmCmd `cmd:"" help:"Confirm that the principals and policy are right."`
	Release recoveryReleaseCmd `cmd:"" help:"Release held operations. Each is checked at its target, and runs only if it is absent there."`
	End     recoveryEndCmd     `cmd:"" help:"Stop checking new operations at their targets."`
}

type (
	recoveryStatusCmd  struct{}
	recoveryConfirmCmd struct{}
	recoveryEndCmd     struct{}
)

func wholeRecovery(ctx context.Context, s session) (all api.RecoveryReport, err error) {
	for {
		part, err := call(ctx, s, api.RecoveryStatus, api.RecoveryRequest{Cursor: all.Cursor})
		part.Held = append(all.Held, part.Held...) //nolint:gocritic // The page becomes the total.
		if all = part; err != nil || all.Cursor == "" {
			return all, err
		}
	}
}

func (*recoveryStatusCmd) Run(ctx context.Context, g *Globals) error {
	return g.session(func(s session) error {
		report, err := wholeRecovery(ctx, s)
		if err != nil {
			return err
		}
		return show(g, report, printRecovery)
	})
}

func printRecovery(w io.Writer, report api.RecoveryReport) {
	r := report.Recovery
	if r.Seq == 0 {
		line(w, "The log has lost nothing, so there is no recovery.")
		return
	}
	line(w, "Recovery began at %s (%s).", when(r.At), r.Cause)
	fields(w, "events may be lost from", when(r.LostFrom))
	var rows [][]string
	for _, p := range report.Principals {
		if !p.Revoked && !p.Disabled {
			rows = append(rows, []string{"  principal", p.Name, strings.Join(p.Roles, ", ")})
		}
	}
	table(w, rows)
	rows = [][]string{{"ID", "STATUS", "HOLD", "TARGET SAYS", "EFFECT ID"}}
	for _, op := range report.Held {
		rows = append(rows, []string{op.ID, string(op.Status), op.Hold, string(op.Check.Answer) + " " + op.Check.Reason, string(op.EffectID)})
	}
	if len(report.Held) > 0 {
		table(w, rows)
	}
	switch {
	case !r.Confirmed:
		line(w, "Dispatch is paused. Repeat any lost revocation, policy change, pause or hold, then run `countersign recovery confirm`.")
	case len(report.Held) > 0:
		line(w, "Cancel what is no longer wanted, and `countersign recovery release` the rest.")
		line(w, "Where the target cannot say, look there yourself; then cancel it, or release it with --unchecked.")
	case !r.Ended:
		line(w, "Nothing is held. New operations are checked at their targets until `countersign recovery end`.")
	default:
		line(w, "It has ended, and nothing is held.")
	}
}

func (*recoveryConfirmCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.RecoveryConfirm, struct{}{}, printChanged)
}

func (*recoveryEndCmd) Run(ctx context.Context, g *Globals) error {
	return send(ctx, g, api.RecoveryEnd, struct{}{}, printChanged)
}

type recoveryReleaseCmd struct {
	IDs       []string `arg:"" optional:"" name:"id" sep:"none" help:"The operations' ids."`
	All       bool     `xor:"bulk" help:"Every operation that awaits release."`
	Unchecked bool     `xor:"bulk" help:"The target cannot say, and you attest that the effect did not happen. Needs --reason."`
	Reason    string   `help:"Why, for the record."`
}

func (c *recoveryReleaseCmd) Run(ctx context.Context, g *Globals) error {
	if c.All == (len(c.IDs) > 0) {
		return errors.New("give one or more ids, or --all")
	}
	return g.session(func(s session) error {
		if c.All {
			report, err := wholeRecovery(ctx, s)
			if err != nil {
				return err
			}
			for _, op := range report.Held {
				if op.Hold != string(review.HeldUnchecked) {
					c.IDs = append(c.IDs, op.ID)
				}
			}
		}
		return eachID(s, c.IDs, func(id string) (api.Operation, error) {
			request := api.ReasonRequest{Ref: api.Ref{ID: id}, Reason: c.Reason}
			return call(ctx, s, api.RecoveryRelease, api.ReleaseRequest{ReasonRequest: request, Unchecked: c.Unchecked})
		})
	})
}

// eachID sends one command for each id, and goes on past a refusal.
func eachID(s session, ids []string, send func(id string) (api.Operation, error)) error {
	var all api.Batch
	for _, id := range ids {
		op, err := send(id)
		refusal, refused := errors.AsType[*api.Error](err)
		if err != nil && !refused {
			return err
		}
		all.Items = append(all.Items, api.Item{Ref: api.Ref{ID: id}, Status: op.Status, Error: refusal})
	}
	return cmp.Or(show(s.Globals, all, printBatch), refusedAmong(all.Items))
}
