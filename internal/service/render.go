package service

import (
	"cmp"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
	"countersign.example/countersign/review"
)

func (c *call) render(op review.Operation) api.Operation {
	v, effect := op.Current(), &telling(op).Effect
	out := api.Operation{
		Brief: c.brief(op), Action: v.Action, ActionDigest: v.ActionDigest, Grounds: v.Grounds, Subjects: op.Subjects,
		Policy: v.Terms.Policy, Rule: v.Terms.Rule, RunBy: v.Terms.RunBy, Reason: cmp.Or(v.Ending.Reason, v.Reason),
		Blocked: v.Denial, TokenBound: v.TokenDigest != "", Attempts: len(effect.Attempts),
		Receipt: receipt(op), Verdict: effect.Verdict, Resolutions: effect.Resolutions, Contradicted: !effect.ContradictedAt.IsZero(),
		Compensates: op.Compensates, Held: op.Held, RetainUntil: op.RetainUntil, Revision: op.Revision, UpdatedAt: op.UpdatedAt,
	}
	if len(v.Editors) > 0 {
		out.EditedBy = v.Editors[len(v.Editors)-1]
	}
	if effect.State() == ledger.InFlight {
		out.LeaseUntil = effect.Last().LeaseUntil
	}
	if op.Imported != nil {
		out.Imported = op.Imported.Verification
	}
	for _, vote := range v.Votes {
		out.Votes = append(out.Votes, api.Vote(vote))
	}
	return out
}

// telling is the version whose ledger matters: one that a late outcome showed to
// have succeeded, or else the current one.
func telling(op review.Operation) *review.Version {
	if doubtful, at := op.Doubtful(); !at.IsZero() {
		return doubtful
	}
	if done, ok := op.Succeeded(); ok {
		return done
	}
	return op.Current()
}

func receipt(op review.Operation) events.Result {
	if op.Imported != nil {
		return op.Imported.Result
	}
	return telling(op).Effect.Receipt()
}

func (c *call) brief(op review.Operation) api.Brief {
	return Brief(op, c.tenant.Recovery(op.Address), c.Now())
}

// Brief is how an operation stood at a time, in the words of every verb. It authorizes nothing.
func Brief(op review.Operation, recovery events.Recovery, now time.Time) api.Brief {
	v, told := op.Current(), telling(op)
	effect := &told.Effect
	b := api.Brief{
		ID: op.ID, Handle: op.Address.Handle, Kind: op.Kind, Status: op.Status, Version: v.Version, Summary: v.Summary,
		Requester: op.Requester, Tier: v.Terms.Tier, Quorum: v.Terms.Quorum, Approvals: len(v.Voters()), Claimant: v.Claimant,
		EffectID: told.EffectID, Outcome: receipt(op).Outcome, Verified: effect.Verified, Attested: string(effect.Attested),
		CreatedAt: op.CreatedAt, ExpiresAt: v.Terms.ExpiresAt,
	}
	if op.Imported != nil {
		b.Attested = "" // The receipt outweighs an earlier word that it did not happen.
	}
	if op.Waiting() && !now.Before(v.Terms.ExpiresAt) {
		b.Status = events.StatusExpired // Expiry holds by the clock, whether or not it is recorded yet.
	}
	if at := effect.DoubtAt(); !at.IsZero() && !now.Before(at) {
		b.UnknownSince = at
	}
	b.Confirmed = op.Happened() && !effect.Confirming() && b.UnknownSince.IsZero()
	b.Next, b.Settled, b.Advice = advise(op, b, recovery, now)
	return b
}
