package service

import (
	"cmp"
	"context"
	"errors"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/ledger"
	"countersign.example/countersign/policy"
)

var (
	errNoRunAudit = refuse(api.CodeInvalid, "the project's policy does not have run_audit")
	errNoRun      = refuse(api.CodeInvalid, "correlation.run: the project audits runs, so name the run that makes this attempt")
)

// journalOf keys a journal by its harness too, so that nobody can write into another's run.
func (c *call) journalOf(harness, run string) events.Address {
	address := events.ControlAddress(c.caller.Tenant)
	address.Handle = "run-" + c.Keys.Digest(c.caller.Scope, "run", harness+"/"+run)
	return address
}

func (c *call) checkRun(run string) error {
	if !c.project.Policy.RunAudit {
		return errNoRunAudit
	}
	return cmp.Or(checkRequired("run", run), checkLabel("run", run))
}

func (c *call) mark(ctx context.Context, r api.MarkRequest) (reply api.Changed, err error) {
	if r.Number < 1 || r.Attempt < 1 {
		err = refuse(api.CodeInvalid, "number and attempt count from 1")
	} else if r.Supervisor != "" {
		err = inMember("supervisor", events.CheckName(r.Supervisor))
	}
	if err = cmp.Or(c.needs(policy.RoleExecutor), c.checkRun(r.Run), checkDigest("effect_id", r.EffectID), err); err != nil {
		return reply, err
	}
	address := c.journalOf(c.caller.Name, r.Run)
	err = c.tenant.UpdateChain(ctx, address, func(last events.Event) (events.Event, error) {
		event, err := ledger.Mark(last, c.caller.Name, r.Supervisor, r.RunMarker)
		reply.Changed = event != nil
		return event, err
	})
	if err != nil || reply.Changed {
		return reply, err
	}
	journal, err := c.tenant.WholeChain(ctx, address)
	for _, event := range journal {
		if m, ok := event.(events.RunMarked); ok && m.Number == r.Number && m.RunMarker != r.RunMarker {
			return reply, ledger.ErrMarkerTaken
		}
	}
	return reply, err
}

func (c *call) seal(ctx context.Context, r api.SealRequest) (api.SealedRun, error) {
	forbidden := errForbidden("the run's harness, its supervisor or an operator")
	if !c.who.Active() {
		return api.SealedRun{}, forbidden
	}
	harness := cmp.Or(r.Harness, c.caller.Name)
	if err := cmp.Or(c.checkRun(r.Run), inMember("harness", events.CheckName(harness))); err != nil {
		return api.SealedRun{}, err
	}
	var seal events.RunSealed
	err := c.tenant.UpdateChain(ctx, c.journalOf(harness, r.Run), func(last events.Event) (events.Event, error) {
		tally, sealed := ledger.Tally(last)
		own := harness == c.caller.Name && c.who.Has(policy.RoleExecutor)
		switch {
		case !own && tally.Supervisor != c.caller.Name && !c.who.Has(policy.RoleOperator):
			return nil, forbidden
		case sealed:
			seal, _ = last.(events.RunSealed)
			return nil, nil
		}
		seal = events.RunSealed{By: c.caller.Name, RunTally: tally, Count: r.Count}
		return seal, nil
	})
	if err == nil {
		err = c.verifyDoubts(ctx)
	}
	return api.SealedRun{Markers: seal.Highest - len(seal.Missing), Gapless: ledger.Gapless(seal)}, err
}

// verifyDoubts spares the oldest doubts the rest of their backoff, since a seal may be all that they wait for.
func (c *call) verifyDoubts(ctx context.Context) error {
	page, err := c.tenant.List(ctx, store.ListQuery{Project: c.caller.Project, Doubts: true, Limit: api.MaxLimit, Match: func(s events.Standing) bool {
		kind, _ := c.project.Policy.Action(s.Kind)
		return kind.RunBy == events.RunByCaller
	}})
	for _, row := range page.Rows {
		err = errors.Join(err, c.verifyNow(row.Address))
	}
	return err
}
