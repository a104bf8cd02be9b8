package service

import (
	"context"
	"errors"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

// judge applies the policy to one new version and spends its budget at most once.
type judge struct {
	*call
	// onHead says that the state being decided on was read from the leader.
	onHead      bool
	spent, fits bool
}

var errBudgeted = errors.New("a budget is spent only on a state that is known to be current")

// judging runs an update twice if it must spend a budget: the first pass is
// refused, which makes the store check that the command is not a repeat.
func (c *call) judging(update func(*judge) error) error {
	j := &judge{call: c}
	if err := update(j); !errors.Is(err, errBudgeted) {
		return err
	}
	j.onHead = true
	return update(j)
}

// judge fills in the draft's terms and summary, or refuses it.
func (j *judge) judge(ctx context.Context, op review.Operation, d *events.Draft, floor string, now time.Time) (policy.Judgement, error) {
	judgement, err := j.project.Policy.Judge(op.Kind, d.Action, op.Requester, floor, false, now)
	if err != nil {
		return judgement, err
	}
	if judgement.ID != "" && judgement.ID != op.ID && op.Compensates == "" {
		return judgement, refuse("id_changed", "the policy derives another id from this action; propose it as a new operation")
	}
	if d.TokenDigest != "" && judgement.Terms.RunBy != events.RunByCaller {
		return judgement, refuse(api.CodeInvalid, "resume_token: only a caller-run operation can be bound to a token")
	}
	if err := j.authorized(ctx, op, d, judgement.Terms); err != nil {
		return judgement, err
	}
	if judgement.Budget != nil {
		if err := j.spend(ctx, judgement.Budget, now); err != nil {
			return judgement, err
		}
		if !j.fits {
			judgement, err = j.project.Policy.Judge(op.Kind, d.Action, op.Requester, floor, true, now)
		}
	}
	d.Terms, d.Summary = judgement.Terms, judgement.Summary
	return judgement, err
}

func (j *judge) authorized(ctx context.Context, op review.Operation, d *events.Draft, terms events.Terms) error {
	ruling, err := j.Gate.Check(ctx, j.control, policy.Case{
		Scope: j.caller.Scope, ID: op.ID, Kind: op.Kind, Action: d.Action, Requester: op.Requester, Subjects: op.Subjects, Terms: terms,
	})
	if err == nil && ruling.Denied != nil {
		return refuse(api.CodeDenied, "%s", causeText(*ruling.Denied))
	}
	return err
}

// spend comes before the proposal is stored, so a crash between them can only overcount.
func (j *judge) spend(ctx context.Context, budget *policy.Budget, now time.Time) error {
	switch {
	case j.spent:
		return nil
	case !j.onHead:
		return errBudgeted
	}
	address := events.ControlAddress(j.caller.Tenant)
	address.Handle = "budget-" + j.Keys.Digest(j.caller.Scope, "budget", budget.Key)
	err := j.tenant.UpdateChain(ctx, address, func(last events.Event) (events.Event, error) {
		before, _ := last.(events.BudgetSpent)
		var after events.BudgetSpent
		if after, j.fits = budget.Spend(before, now); !j.fits {
			return nil, nil
		}
		return after, nil
	})
	j.spent = err == nil
	return err
}
