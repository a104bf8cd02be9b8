package review

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
)

// NextDraft numbers a draft as the operation's next version and gives it its effect ID.
func (o Operation) NextDraft(scope events.Scope, id string, d events.Draft) events.Draft {
	d.Version = len(o.Versions) + 1
	d.EffectID = events.EffectID(scope.String(), id, d.Version)
	return d
}

// Matches reports whether a request for this kind and action means this operation.
// Any version's action counts, so that a requester who repeats the first learns of an edit.
func (o Operation) Matches(kind string, action events.Digest) bool {
	return o.Kind == kind && slices.ContainsFunc(o.Versions, func(v Version) bool { return v.ActionDigest == action })
}

// Propose starts an operation at the address. Repeating a proposal changes nothing.
func (o Operation) Propose(address events.Address, p events.Proposed, now time.Time) (events.Event, error) {
	if o.Tombstone == nil && o.Matches(p.Kind, p.ActionDigest) {
		return nil, nil
	}
	o.Address, p.Draft = address, o.NextDraft(address.Scope, p.ID, p.Draft)
	return o.decide(p, now)
}

func (o Operation) proposed(p events.Proposed, now time.Time) (Operation, error) {
	if o.Exists() {
		return o, ErrConflict
	}
	o.ID, o.Kind, o.Requester, o.Subjects, o.Compensates = p.ID, p.Kind, p.By, p.Subjects, p.Compensates
	o.CreatedAt, o.RetainUntil = now, p.RetainUntil
	return o.withNewVersion(Version{Draft: p.Draft, Grounds: p.Grounds}, now)
}

func (o Operation) withNewVersion(v Version, now time.Time) (Operation, error) {
	want, previous := o.NextDraft(o.Address.Scope, o.ID, v.Draft), o.Current()
	switch {
	case v.Version != want.Version || v.EffectID != want.EffectID || !v.ActionDigest.Valid():
		return o, errMalformedEvent
	case v.Terms.Quorum < 0 || v.Terms.Quorum > MaxQuorum:
		return o, errMalformedEvent
	case v.Version > MaxVersions:
		return o, ErrTooManyEvents
	case previous.TokenDigest != "" && (v.TokenDigest == "" || o.usedToken(v.TokenDigest)):
		return o, ErrTokenNeeded
	}
	v.CreatedAt = now
	if v.Terms.Quorum == 0 {
		v.ApprovedAt = now
	}
	if !o.RetainUntil.IsZero() && o.RetainUntil.Before(v.Terms.ExpiresAt) {
		o.RetainUntil = v.Terms.ExpiresAt
	}
	o.Versions = append(slices.Clip(o.Versions), v)
	return o, nil
}

func (o Operation) usedToken(token events.Digest) bool {
	return slices.ContainsFunc(o.Versions, func(v Version) bool { return v.TokenDigest == token })
}

// Replaced reports whether the draft is already stored as the successor of a version.
func (o Operation) Replaced(version int, by string, action events.Digest) bool {
	next, ok := o.Version(version + 1)
	return ok && version >= 1 && next.By == by && (action == "" || next.ActionDigest == action)
}

// Edit replaces the action of the version that the editor saw.
func (o Operation) Edit(saw int, d events.Draft, now time.Time) (events.Event, error) {
	switch {
	case o.Replaced(saw, d.By, d.ActionDigest):
		return nil, nil
	case saw != len(o.Versions):
		return nil, ErrStaleVersion
	}
	return o.decide(events.Edited{Draft: o.NextDraft(o.Address.Scope, o.ID, d)}, now)
}

func (o Operation) edited(e events.Edited, now time.Time) (Operation, error) {
	old := o.Current()
	if err := o.live(old.Version, now); err != nil {
		return o, err
	}
	switch {
	case old.Effect.State() != ledger.Unstarted:
		return o, ErrDispatched
	case e.Terms.Policy.Version != old.Terms.Policy.Version: // The digest also covers the tier, which an edit can raise.
		return o, ErrBlocked
	}
	editors := append(slices.Clip(old.Editors), e.By)
	return o.withNewVersion(Version{Draft: e.Draft, Grounds: old.Grounds, Editors: editors, Escalated: old.Escalated}, now)
}

// Reopenable refuses an operation that is still open, or that did or may have taken effect.
// A review past its time is reopenable whether or not a timer has recorded that.
func (o Operation) Reopenable(now time.Time) error {
	v := o.Current()
	ended := o.Status == v.Ended || o.Status == events.StatusExecutionFailed || (o.Waiting() && !now.Before(v.Terms.ExpiresAt))
	if !ended || o.Happened() || o.RanUnrecorded {
		return ErrNotReopenable
	}
	return nil
}

// Happened reports whether any version took effect.
func (o Operation) Happened() bool {
	_, ok := o.Succeeded()
	return ok || o.Imported != nil
}

// Succeeded finds the version that took effect.
func (o Operation) Succeeded() (*Version, bool) {
	for i := range o.Versions {
		if v := &o.Versions[i]; v.Effect.State() == ledger.Succeeded {
			return v, true
		}
	}
	return &noVersion, false
}

// Reopen asks again, in place of the named version.
func (o Operation) Reopen(replaces int, r events.Reopened, now time.Time) (events.Event, error) {
	switch {
	case o.Replaced(replaces, r.By, r.ActionDigest):
		return nil, nil
	case replaces != len(o.Versions):
		return nil, ErrStaleVersion
	}
	r.Draft = o.NextDraft(o.Address.Scope, o.ID, r.Draft)
	return o.decide(r, now)
}

func (o Operation) reopened(r events.Reopened, now time.Time) (Operation, error) {
	if err := o.Reopenable(now); err != nil {
		return o, err
	}
	if r.RetainUntil.After(o.RetainUntil) {
		o.RetainUntil = r.RetainUntil
	}
	// Those who shaped the action stay its editors when it is asked for again.
	old := o.Current()
	editors := old.Editors
	if r.ActionDigest != old.ActionDigest && r.By != o.Requester {
		editors = append(slices.Clip(editors), r.By)
	}
	if r.Requester != "" {
		o.FormerRequesters, o.Requester = append(slices.Clip(o.FormerRequesters), o.Requester), r.Requester
	}
	return o.withNewVersion(Version{Draft: r.Draft, Grounds: r.Grounds, Editors: editors}, now)
}

// Import records a receipt from an earlier system. It completes a matching
// operation that has yet to run, and changes no other.
func (o Operation) Import(i events.Imported, now time.Time) (events.Event, error) {
	if o.Exists() && o.Status != events.StatusQuarantined && !o.mayYetRun(now) {
		return nil, nil
	}
	return o.decide(i, now)
}

func (o Operation) imported(i events.Imported, now time.Time) (Operation, error) {
	switch {
	case !o.Exists():
		o.ID, o.Kind, o.CreatedAt, o.RetainUntil = i.ID, i.Kind, now, i.RetainUntil
		draft := o.NextDraft(o.Address.Scope, i.ID, events.Draft{By: i.By, ActionDigest: i.ActionDigest})
		o.Versions = []Version{{Draft: draft, CreatedAt: now}}
	case !o.mayYetRun(now) || !o.Matches(i.Kind, i.ActionDigest):
		return o, ErrConflict
	}
	o.Imported = &i
	return o, nil
}

// mayYetRun is true of an operation that has had no effect and waits, or could be reopened.
func (o Operation) mayYetRun(now time.Time) bool { return o.Waiting() || o.Reopenable(now) == nil }
