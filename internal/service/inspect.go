package service

import (
	"context"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// inspect tries each decision without storing it, so that a face needs no rules of its own.
func (c *call) inspect(ctx context.Context, ref api.Ref) (api.Inspection, error) {
	op, err := c.load(ctx, ref, (*call).reads)
	if err != nil {
		return api.Inspection{}, err
	}
	now, terms := c.Now(), op.Current().Terms
	out := api.Inspection{Operation: c.render(op), Can: c.openVerbs(op, now)}
	if doubtful, at := op.Doubtful(); !at.IsZero() {
		out.DoubtVersion, out.Resolvers = doubtful.Version, doubtful.Terms.Resolvers
	}
	if bar := c.barred(op, true); bar != nil && c.reviews(op) && out.Operation.Status.InReview() {
		out.Barred = c.refusalFor(bar).Message
	}
	if pin, _ := c.project.Policy.Pin(op.Kind, terms.Tier); pin.Digest == terms.Policy.Digest {
		out.Condition = c.project.Policy.Condition(op.Kind, terms.Rule)
	}
	return out, nil
}

func (c *call) openVerbs(op review.Operation, now time.Time) []string {
	var verbs []string
	offer := func(verb string, open bool) {
		if open {
			verbs = append(verbs, verb)
		}
	}
	stores := func(event events.Event, err error) bool { return event != nil && err == nil }
	act := c.act(api.ActRequest{}, op)
	kind, _ := c.project.Policy.Action(op.Kind)
	reviews, tends := c.reviews(op) && c.barred(op, false) == nil, c.tends(op)
	_, doubtAt := op.Doubtful()
	_, verifyAt := op.Unverified()
	_, succeeded := op.Succeeded()

	offer(api.Approve.Name, reviews && c.decidable(op, now))
	offer(api.Reject.Name, reviews && stores(op.Vote(act, false, now)))
	offer(api.Claim.Name, reviews && stores(op.Claim(act, now)))
	offer(api.Edit.Name, reviews && op.Waiting() && now.Before(op.Current().Terms.ExpiresAt))
	offer(api.Escalate.Name, (reviews || tends) && stores(op.Escalate(act, now)))
	offer(api.Cancel.Name, c.manages(op) && stores(op.Cancel(act, now)))
	offer(api.View.Name, c.Source != nil && c.who.Has(kind.Sensitive.Roles...))
	offer(api.Verify.Name, tends && !verifyAt.IsZero())
	offer(api.Resolve.Name, tends && !doubtAt.IsZero() && !now.Before(doubtAt))
	offer(api.Compensate.Name, tends && succeeded && op.Presence() == events.Present && kind.Compensation.Kind != "")
	return verbs
}

// Changes fires when the control state, or an operation of the scope, may have
// changed; with a handle, only that operation. It is a prompt to read again and authorizes nothing.
func (s *Service) Changes(scope events.Scope, handle string) (changed <-chan struct{}, stop func()) {
	prompts := make(chan struct{}, 1)
	prompt := func(relevant bool) {
		if relevant {
			select {
			case prompts <- struct{}{}:
			default:
			}
		}
	}
	return prompts, s.Store.Listen(store.Listener{
		Row: func(_ *store.Tenant, row projections.Row) {
			prompt(row.Address.Scope == scope && (handle == "" || row.Address.Handle == handle))
		},
		Reset: func(t *store.Tenant) { prompt(t.Name() == scope.Tenant) },
	})
}

// Stopping is closed when the service begins to shut down, at which a face ends its long waits.
func (s *Service) Stopping() <-chan struct{} { return s.stopping }
