package service

import (
	"context"
	"regexp"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

// call is one command's view of who is asking and under which policy.
type call struct {
	*Service
	caller  api.Caller
	tenant  *store.Tenant
	control *policy.Control
	project *policy.Project
	who     policy.Principal
}

// identify looks up the caller's roles as they are now.
func (c *call) identify(ctx context.Context) error {
	control, err := c.tenant.Control(ctx)
	if err != nil {
		return err
	}
	return c.identifyUnder(ctx, control)
}

func (c *call) identifyUnder(ctx context.Context, control *policy.Control) (err error) {
	c.control, c.project = control, control.Project(c.caller.Project)
	c.who, err = c.Gate.Principal(ctx, control, c.caller.Scope, c.caller.Name)
	return err
}

// needs guards a verb that names no operation.
func (c *call) needs(role string) error {
	if !c.who.Has(role) {
		return errForbidden("a principal with the " + role + " role")
	}
	return nil
}

var handlePattern = regexp.MustCompile(`^[0-9a-f]{32}$`)

func (c *call) address(ref api.Ref) (events.Address, error) {
	switch {
	case (ref.ID == "") == (ref.Handle == ""):
		return events.Address{}, refuse(api.CodeInvalid, "name the operation with either id or handle")
	case ref.ID != "":
		return c.addressOf(ref.ID), nil
	case !handlePattern.MatchString(ref.Handle):
		return events.Address{}, refuse(api.CodeInvalid, "handle: a handle is 32 hex digits")
	}
	return events.Address{Scope: c.caller.Scope, Handle: ref.Handle}, nil
}

func (c *call) addressOf(id string) events.Address {
	return events.Address{Scope: c.caller.Scope, Handle: c.Keys.Digest(c.caller.Scope, "id", id)}
}

// A permission says whether the caller may use a verb on an operation that exists.
type permission func(*call, review.Operation) bool

func (c *call) readsAll() bool { return c.who.Has(policy.RoleOperator, policy.RoleAuditor) }

func (c *call) operates(review.Operation) bool { return c.who.Has(policy.RoleOperator) }

func (c *call) owns(op review.Operation) bool {
	return op.Requester == c.caller.Name && c.who.Has(policy.RoleRequester)
}

// inherits lets any requester see an imported receipt: it has no requester of its
// own, and exists so that whoever would ask for the same work is told to skip it.
func (c *call) inherits(op review.Operation) bool {
	return op.Imported != nil && op.Requester == "" && c.who.Has(policy.RoleRequester, policy.RoleExecutor)
}

func (c *call) executes(op review.Operation) bool {
	return op.Current().Terms.RunBy == events.RunByCaller && c.who.Has(policy.RoleExecutor)
}

// admitted reports whether the operation is a review in a tier that admits the caller.
func (c *call) admitted(op review.Operation, escalated bool) bool {
	terms := op.Current().Terms
	tier, _ := c.project.Policy.Tier(terms.Tier)
	return terms.Quorum > 0 && tier.Admits(c.who, escalated)
}

// follows is true of reviewers from before and after an escalation.
func (c *call) follows(op review.Operation) bool {
	return c.admitted(op, false) || c.admitted(op, op.Current().Escalated)
}

// pastRetention never hides an operation that someone has yet to act on.
func (c *call) pastRetention(op review.Operation) bool {
	return c.project.Policy.Lifecycle.Hides(op.CreatedAt, op.RetainUntil, c.Now()) && op.Standing().Shelf() != events.ShelfOpen
}

// visible keeps a doubt in sight even behind a tombstone, which a late outcome can cause.
func (c *call) visible(op review.Operation) bool {
	_, doubtAt := op.Doubtful()
	return op.Exists() && (op.Tombstone == nil || !doubtAt.IsZero()) && !c.pastRetention(op)
}

func (c *call) reads(op review.Operation) bool {
	return c.visible(op) && (c.readsAll() || c.owns(op) || c.executes(op) || c.follows(op) || c.inherits(op))
}

func (c *call) reviews(op review.Operation) bool { return c.visible(op) && c.follows(op) }

func (c *call) manages(op review.Operation) bool {
	return c.visible(op) && (c.owns(op) || c.operates(op))
}

func (c *call) tends(op review.Operation) bool { return c.visible(op) && c.operates(op) }

// load reads an operation that the caller is permitted.
func (c *call) load(ctx context.Context, ref api.Ref, permitted permission) (review.Operation, error) {
	address, err := c.address(ref)
	if err != nil {
		return review.Operation{}, err
	}
	op, err := c.tenant.Load(ctx, address)
	if err == nil && (!op.Exists() || !permitted(c, op)) {
		return review.Operation{}, errNotFound
	}
	return op, err
}

// decision picks the next event of an operation. It may be called more than once.
type decision func(op review.Operation, now time.Time) (events.Event, error)

// update stores a decision on an operation that the caller is permitted.
func (c *call) update(ctx context.Context, ref api.Ref, permitted permission, decide decision, refs ...string) (review.Operation, bool, error) {
	address, err := c.address(ref)
	if err != nil {
		return review.Operation{}, false, err
	}
	return c.tenant.Update(ctx, address, func(op review.Operation, now time.Time) (events.Event, error) {
		if !op.Exists() || !permitted(c, op) {
			return nil, errNotFound
		}
		return decide(op, now)
	}, refs...)
}

// change is update for the verbs that answer with the operation.
func (c *call) change(ctx context.Context, ref api.Ref, permitted permission, decide decision, refs ...string) (api.Operation, error) {
	op, _, err := c.update(ctx, ref, permitted, decide, refs...)
	if err != nil {
		return api.Operation{}, err
	}
	return c.render(op), nil
}
