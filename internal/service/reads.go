package service

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
	"countersign.example/countersign/sensitive"
)

func (c *call) get(ctx context.Context, ref api.Ref) (api.Operation, error) {
	op, err := c.load(ctx, ref, (*call).reads)
	if err != nil {
		return api.Operation{}, err
	}
	return c.render(op), nil
}

func (c *call) history(ctx context.Context, r api.HistoryRequest) (api.Timeline, error) {
	op, err := c.load(ctx, r.Ref, (*call).reads)
	if err != nil {
		return api.Timeline{}, err
	}
	return c.timeline(ctx, op, r.After)
}

// timelineBytes leaves room in one NATS message for an operation beside its events.
const timelineBytes = 384 << 10

func (c *call) timeline(ctx context.Context, op review.Operation, after int) (t api.Timeline, err error) {
	if op.Status == events.StatusQuarantined {
		return t, review.ErrQuarantined
	}
	records, err := c.tenant.History(ctx, op.Address)
	size := 0
	for _, r := range records {
		if r.Revision <= after {
			continue
		}
		event, err := json.Marshal(r.Event, events.Verbatim)
		if err != nil {
			return t, err
		}
		const perEntry = 400
		if size += len(event) + perEntry; size > timelineBytes && len(t.Events) > 0 {
			t.More = true
			break
		}
		t.Events = append(t.Events, api.Entry{
			AuditID: r.AuditID(), Revision: r.Revision, Type: events.TypeOf(r.Event), Time: r.Time,
			Status: r.Filing.Status, Seq: r.Link.Seq, Hash: r.Link.Hash, Event: event,
		})
	}
	return t, err
}

func (c *call) export(ctx context.Context, r api.HistoryRequest) (api.Dossier, error) {
	op, err := c.load(ctx, r.Ref, func(c *call, op review.Operation) bool {
		lapsed := op.Tombstone != nil && !op.RetainUntil.IsZero() && !c.Now().Before(op.RetainUntil) && !op.Held
		return c.who.Has(policy.RoleAuditor) && op.Purge == nil && !lapsed && !c.pastRetention(op)
	})
	if err != nil {
		return api.Dossier{}, err
	}
	if c.project.Policy.Lifecycle.DenyExport {
		return api.Dossier{}, refuse("export_denied", "the project's lifecycle rule denies export")
	}
	timeline, err := c.timeline(ctx, op, r.After)
	return api.Dossier{Operation: c.render(op), Timeline: timeline}, err
}

func (c *call) view(ctx context.Context, r api.ViewRequest) (api.SensitiveView, error) {
	if err := checkRequired("purpose", r.Purpose); err != nil {
		return api.SensitiveView{}, err
	}
	permitted := func(c *call, op review.Operation) bool {
		kind, _ := c.project.Policy.Action(op.Kind)
		return c.reads(op) && c.who.Has(kind.Sensitive.Roles...)
	}
	var access events.Viewed
	op, _, err := c.update(ctx, r.Ref, permitted, func(op review.Operation, now time.Time) (events.Event, error) {
		if c.Source == nil {
			return nil, refuse("no_source", "this deployment has no source of sensitive content")
		}
		kind, _ := c.project.Policy.Action(op.Kind)
		until := now.Add(kind.Sensitive.TTL.Std())
		if deadline := c.project.Policy.Lifecycle.Deadline(op.CreatedAt, op.RetainUntil); !deadline.IsZero() && deadline.Before(until) {
			until = deadline
		}
		event, err := op.View(events.Viewed{By: c.caller.Name, Purpose: r.Purpose, ExpiresAt: until}, now)
		access, _ = event.(events.Viewed)
		return event, err
	})
	if err != nil {
		return api.SensitiveView{}, err
	}
	const sourceTimeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	content, err := c.Source.Read(ctx, sensitive.Request{
		Scope: c.caller.Scope, ID: op.ID, Kind: op.Kind, Source: op.Current().Source, Subjects: op.Subjects,
		Actor: access.By, Purpose: access.Purpose, ExpiresAt: access.ExpiresAt,
	})
	if err != nil || !content.IsValid() { // The source's error could quote the content, so it goes nowhere.
		return api.SensitiveView{}, refuse("source_failed", "the access is on record, but the source gave no content")
	}
	return api.SensitiveView{Content: content, ExpiresAt: access.ExpiresAt}, nil
}

func (c *call) lookup(ctx context.Context, r api.LookupRequest) (api.Presence, error) {
	addresses, err := c.candidates(ctx, r)
	if err != nil {
		return api.Presence{}, err
	}
	for _, address := range addresses {
		op, err := c.tenant.Load(ctx, address)
		if err != nil {
			return api.Presence{}, err
		}
		if op.Exists() && (c.readsAll() || c.reads(op)) {
			p := api.Presence{Answer: op.PresenceAfter(c.project.Recovery), Handle: address.Handle}
			if op.Superseded(r.EffectID) {
				p.Answer = events.Absent
			} else if c.reads(op) {
				p.Verified, p.Receipt = telling(op).Effect.Verified, receipt(op)
			}
			return p, nil
		}
	}
	if !c.readsAll() {
		return api.Presence{}, errNotFound // To anyone else, absent would tell a free id from a foreign one.
	}
	return api.Presence{Answer: review.Operation{}.PresenceAfter(c.project.Recovery)}, nil
}

func (c *call) candidates(ctx context.Context, r api.LookupRequest) ([]events.Address, error) {
	if (r.ID == "") == (r.EffectID == "") {
		return nil, refuse(api.CodeInvalid, "give either id or effect_id")
	}
	if r.ID != "" {
		return []events.Address{c.addressOf(r.ID)}, nil
	}
	if err := checkDigest("effect_id", r.EffectID); err != nil {
		return nil, err
	}
	return c.tenant.Find(ctx, c.caller.Project, projections.EffectRef(r.EffectID))
}
