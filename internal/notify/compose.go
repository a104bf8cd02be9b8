package notify

import (
	"context"
	"errors"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/notify/channel"
	"countersign.example/countersign/internal/service"
	"countersign.example/countersign/projections"
	"countersign.example/countersign/review"
)

// staleCall is the age from which a call for review is dropped if the review has moved on.
const staleCall = time.Minute

// occasion is the message that an event may be worth, judged with no history, or empty.
func occasion(r events.Record) channel.Event {
	inReview := r.Filing.Status.InReview()
	switch r.Event.(type) {
	case events.Proposed, events.Edited, events.Reopened:
		if inReview {
			return channel.ReviewNeeded
		}
	case events.Escalated:
		return channel.Escalated
	case events.Imported, events.Intent, events.Renewed:
		return ""
	}
	_, first := r.Event.(events.Proposed) // Its reply has told the caller all that there is.
	if first || inReview || r.Filing.DispatchAt != 0 && r.Filing.Status == events.StatusApproved {
		return ""
	}
	return channel.Settled
}

// hidden is true of an operation about which nothing more may be said.
func hidden(op review.Operation) bool {
	return !op.Exists() || op.Status == events.StatusTombstoned || op.Status == events.StatusQuarantined
}

// aboutEvent describes the operation as the event left it, so that one ID always has one content.
func (r *route) aboutEvent(ctx context.Context, record events.Record) (*channel.Message, error) {
	history, err := r.tenant.History(ctx, record.Address)
	if errors.Is(err, events.ErrCorrupt) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var before, after, head review.Operation
	for _, step := range history {
		previous := head
		if head, err = head.Apply(step); err != nil {
			return nil, nil // The store has replayed it, so this is the stump of a closed quarantine.
		}
		if step.Link == record.Link {
			before, after = previous, head
		}
	}
	if len(history) == 0 || history[len(history)-1].Link.Seq < record.Link.Seq {
		// A cut-off leader gives a short history, and so does a removed event, which Load can tell.
		if head, err = r.tenant.Load(ctx, record.Address); err != nil || head.Status == events.StatusQuarantined {
			return nil, err
		}
		return nil, errors.New("the server is behind the event to be announced")
	}
	event := occasion(record)
	movedOn := !head.Status.InReview() || len(head.Versions) != len(after.Versions)
	switch {
	case hidden(head) || hidden(after):
		return nil, nil
	case event == channel.Settled && !r.settles(before, after):
		return nil, nil
	case event != channel.Settled && movedOn && r.store.Now().Sub(record.Time) > staleCall:
		return nil, nil
	}
	return r.message(events.Sum([]byte(string(event)+" "+string(record.Link.Hash))), event, after, record.Time), nil
}

// settles reports whether a step ended an await, or changed what one would answer.
func (r *route) settles(before, after review.Operation) bool {
	recovery := r.tenant.Recovery(after.Address)
	was, is := service.Brief(before, recovery, before.UpdatedAt), service.Brief(after, recovery, after.UpdatedAt)
	if is.Next == api.NextRun {
		// A retry that falls due is no news to a caller who is at work.
		return after.Status == events.StatusApproved && was.Next != api.NextRun
	}
	return is.Settled && (!was.Settled || was.Next != is.Next || before.Status != after.Status)
}

func (r *route) aboutDoubt(ctx context.Context, row projections.Row) (*channel.Message, error) {
	op, err := r.tenant.Load(ctx, row.Address)
	if err != nil || hidden(op) || op.Standing().DoubtAt != row.Standing.DoubtAt {
		return nil, err
	}
	return r.message(doubtID(row), channel.OutcomeUnknown, op, time.UnixMilli(row.Standing.DoubtAt).UTC()), nil
}

func (r *route) message(id events.Digest, event channel.Event, op review.Operation, at time.Time) *channel.Message {
	b := service.Brief(op, r.tenant.Recovery(op.Address), at)
	m := &channel.Message{
		ID: id, Event: event, Time: at, Scope: r.Scope, Handle: b.Handle, URL: r.webURL + "/r/" + r.Tenant + "/" + r.Project + "/" + b.Handle,
		Kind: b.Kind, Tier: b.Tier, Requester: b.Requester, Version: b.Version, Revision: op.Revision,
		Status: b.Status, Next: b.Next, Advice: b.Advice, EffectID: b.EffectID, Outcome: b.Outcome, Verified: b.Verified,
	}
	if b.Status.InReview() || b.Next == api.NextRun {
		m.ExpiresAt = b.ExpiresAt
	}
	if r.Summary {
		m.OperationID, m.Summary = b.ID, b.Summary
	}
	if event == channel.Settled {
		m.Correlation = op.Current().Correlation
	}
	return m
}
