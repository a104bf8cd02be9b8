package service

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/review"
)

// compensationPrefix starts the id of a compensation, which is what makes it run at most once.
const compensationPrefix = "compensate/"

func (c *call) propose(ctx context.Context, r api.ProposeRequest) (api.Operation, error) {
	if err := c.needs(policy.RoleRequester); err != nil {
		return api.Operation{}, err
	}
	p, err := c.readProposal(r)
	if err != nil {
		return api.Operation{}, err
	}
	return c.submit(ctx, p, r.Tier)
}

// readProposal screens a request. A derived id replaces the requester's own.
func (c *call) readProposal(r api.ProposeRequest) (p events.Proposed, err error) {
	p = events.Proposed{Kind: r.Kind, Subjects: r.Subjects}
	if p.Draft, err = c.readDraft(r.Action, r.ResumeToken, ""); err != nil {
		return p, err
	}
	if p.Action == nil {
		return p, inMember("action", errMissing)
	}
	p.Grounds, err = readGrounds(r.Grounds)
	if err = cmp.Or(err, checkRequired("kind", r.Kind), checkLabel("id", r.ID), checkLabel("tier", r.Tier), checkSubjects(r.Subjects)); err != nil {
		return p, err
	}
	derived, err := c.project.Policy.DeriveID(r.Kind, p.Action)
	if _, listed := c.project.Policy.Action(r.Kind); err != nil && (listed || r.ID == "") {
		return p, err // With an id, a withdrawn kind still finds its earlier operation.
	}
	p.ID = cmp.Or(derived, r.ID)
	if strings.HasPrefix(p.ID, compensationPrefix) {
		return p, refuse(api.CodeInvalid, "id: %s is kept for compensations", compensationPrefix)
	}
	return p, cmp.Or(checkRequired("id", p.ID), checkLabel("id", p.ID))
}

// submit stores a screened proposal, or finds it stored.
func (c *call) submit(ctx context.Context, p events.Proposed, tier string) (api.Operation, error) {
	address := c.addressOf(p.ID)
	var op review.Operation
	err := c.judging(func(j *judge) (err error) {
		op, _, err = c.tenant.Update(ctx, address, func(op review.Operation, now time.Time) (events.Event, error) {
			if op.Exists() {
				return op.Propose(address, p, now)
			}
			draft := review.Operation{ID: p.ID, Kind: p.Kind, Requester: p.By, Subjects: p.Subjects, Compensates: p.Compensates}
			judgement, err := j.judge(ctx, draft, &p.Draft, tier, now)
			if err != nil {
				return nil, err
			}
			p.RetainUntil = judgement.RetainUntil
			return op.Propose(address, p, now)
		}, c.refs(p.Source.ID, p.Subjects...)...)
		return err
	})
	switch taken := errors.Is(err, review.ErrConflict); {
	case err != nil && !taken:
		return api.Operation{}, err
	case !c.reads(op):
		return api.Operation{}, review.ErrConflict
	case taken:
		existing := c.render(op)
		return api.Operation{}, &api.Error{Code: api.CodeConflict, Message: "the id is taken by another action", Existing: &existing}
	}
	return c.render(op), nil
}

func (c *call) compensate(ctx context.Context, r api.CompensateRequest) (api.Operation, error) {
	if err := checkReason(r.Reason); err != nil {
		return api.Operation{}, err
	}
	op, err := c.load(ctx, r.Ref, (*call).tends)
	if err != nil {
		return api.Operation{}, err
	}
	done, ok := op.Succeeded()
	if !ok || op.Presence() != events.Present {
		return api.Operation{}, refuse("not_succeeded", "only an operation that is known to have succeeded can be compensated")
	}
	p := events.Proposed{ID: compensationPrefix + op.ID, Compensates: op.ID, Subjects: op.Subjects}
	p.Source, p.Correlation = done.Source, done.Correlation
	if earlier, err := c.load(ctx, api.Ref{ID: p.ID}, (*call).tends); !errors.Is(err, errNotFound) {
		return c.render(earlier), err
	}
	kind, action, err := c.project.Policy.Compensate(policy.Done{
		ID: op.ID, Kind: op.Kind, EffectID: done.EffectID, Action: done.Action, Result: done.Effect.Receipt(),
	})
	if err != nil {
		return api.Operation{}, err
	}
	p.Kind = kind
	if p.Draft, err = c.readDraft(action, "", r.Reason); err != nil {
		return api.Operation{}, err
	}
	return c.submit(ctx, p, "")
}
