package reconciler

import (
	"context"
	"errors"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/ledger"
)

// corroborate holds a present verdict to the run's journal, if the attempt has one and its outcome is in doubt.
func corroborate(ctx context.Context, t *store.Tenant, effect ledger.Effect, verdict events.Verdict) (events.Verdict, error) {
	attempt := effect.Last()
	if attempt.Journal == "" || verdict.Answer != events.Present || effect.State() == ledger.Succeeded {
		return verdict, nil
	}
	address := events.ControlAddress(t.Name())
	address.Handle = attempt.Journal
	journal, err := t.WholeChain(ctx, address)
	if errors.Is(err, events.ErrCorrupt) {
		return events.Verdict{Answer: events.Unknown, Reason: ledger.ReasonRunHasGaps}, nil
	}
	return ledger.Corroborate(verdict, attempt, journal), err
}
