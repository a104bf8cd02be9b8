package review

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
)

// open refuses unless the named version is current and may yet run.
func (o Operation) open(version int) error {
	switch {
	case version != len(o.Versions):
		return ErrStaleVersion
	case o.Waiting():
		return nil
	case o.Status == events.StatusExpired:
		return ErrExpired
	case o.Status == events.StatusBlocked:
		return ErrBlocked
	case o.Status == events.StatusRejected || o.Status == events.StatusCanceled:
		return ErrEnded
	}
	return ErrDispatched
}

// live is open, and by the clock too: expiry does not wait for a timer.
func (o Operation) live(version int, now time.Time) error {
	if err := o.open(version); err != nil {
		return err
	}
	if !now.Before(o.Current().Terms.ExpiresAt) {
		return ErrExpired
	}
	return nil
}

func (o Operation) inReview(version int, now time.Time) error {
	if err := o.live(version, now); err != nil {
		return err
	}
	if !o.Status.InReview() {
		return ErrNotInReview
	}
	return nil
}

// Vote approves or rejects the version that the voter saw.
func (o Operation) Vote(a events.Act, approves bool, now time.Time) (events.Event, error) {
	v, _ := o.Version(a.Version)
	if earlier, voted := v.VoteBy(a.By); voted && earlier.Approves == approves && a.Version == len(o.Versions) {
		return nil, nil // Checked first, so that a retry still succeeds after the review has moved on.
	}
	if approves {
		return o.decide(events.Approved{Act: a}, now)
	}
	return o.decide(events.Rejected{Act: a}, now)
}

func (o Operation) voted(a events.Act, approves bool, now time.Time) (Operation, error) {
	v := o.Current()
	if o.RequestedBy(a.By) {
		return o, ErrSelfApproval
	}
	if err := o.inReview(a.Version, now); err != nil {
		return o, err
	}
	if _, voted := v.VoteBy(a.By); voted {
		return o, ErrAlreadyVoted
	}
	o, v = o.forked(v.Version)
	v.Votes = append(slices.Clip(v.Votes), Vote{By: a.By, Approves: approves, Reason: a.Reason, At: now})
	switch {
	case !approves:
		v.Ended, v.Ending = events.StatusRejected, a
	case len(v.Votes) >= v.Terms.Quorum:
		v.ApprovedAt = now
	}
	return o, nil
}

// Claim shows that someone is on the review. It blocks nobody's vote.
func (o Operation) Claim(a events.Act, now time.Time) (events.Event, error) {
	if a.Version == len(o.Versions) && o.Current().Claimant == a.By {
		return nil, nil
	}
	return o.decide(events.Claimed{Act: a}, now)
}

func (o Operation) claimed(c events.Claimed, now time.Time) (Operation, error) {
	v := o.Current()
	if o.RequestedBy(c.By) {
		return o, ErrSelfApproval
	}
	if err := o.inReview(c.Version, now); err != nil {
		return o, err
	}
	if v.Claimant != "" {
		return o, ErrAlreadyClaimed
	}
	o, v = o.forked(v.Version)
	v.Claimant = c.By
	return o, nil
}

// Escalate hands the review to the tier's escalation roles.
func (o Operation) Escalate(a events.Act, now time.Time) (events.Event, error) {
	if a.Version == len(o.Versions) && o.Current().Escalated {
		return nil, nil
	}
	return o.decide(events.Escalated{Act: a}, now)
}

func (o Operation) escalated(e events.Escalated, now time.Time) (Operation, error) {
	v := o.Current()
	if err := o.inReview(e.Version, now); err != nil {
		return o, err
	}
	if v.Escalated || (e.By == "" && (v.Terms.EscalateAt.IsZero() || now.Before(v.Terms.EscalateAt))) {
		return o, ErrNotDue
	}
	o, v = o.forked(v.Version)
	v.Escalated, v.Claimant = true, ""
	return o, nil
}

// Cancel withdraws an operation that has had no effect.
func (o Operation) Cancel(a events.Act, now time.Time) (events.Event, error) {
	if v, _ := o.Version(a.Version); v.Ended == events.StatusCanceled {
		return nil, nil
	}
	return o.decide(events.Canceled{Act: a}, now)
}

func (o Operation) canceled(c events.Canceled) (Operation, error) {
	v := o.Current()
	if err := o.open(c.Version); err != nil && (o.Status != events.StatusBlocked || c.Version != v.Version) {
		return o, err
	}
	o, v = o.forked(v.Version)
	v.Ended, v.Ending = events.StatusCanceled, c.Act
	return o, nil
}

// Tick gives the expiry or escalation that is due, if one is.
// What may have run in a lost part of the log is first put to its target.
func (o Operation) Tick(r events.Recovery, now time.Time) (events.Event, error) {
	v := o.Current()
	switch at := o.timerAt(); {
	case at.IsZero() || now.Before(at):
		return nil, nil
	case !now.Before(v.Terms.ExpiresAt) && o.Unaccounted(r):
		return o.askCheck(r, now)
	case !now.Before(v.Terms.ExpiresAt):
		return o.decide(events.Expired{Version: v.Version}, now)
	}
	return o.decide(events.Escalated{Act: events.Act{Version: v.Version}}, now)
}

func (o Operation) timerAt() time.Time {
	v := o.Current()
	escalates := o.Status.InReview() && !v.Escalated && !v.Terms.EscalateAt.IsZero()
	switch {
	case !o.Waiting():
		return time.Time{}
	case escalates && v.Terms.EscalateAt.Before(v.Terms.ExpiresAt):
		return v.Terms.EscalateAt
	}
	return v.Terms.ExpiresAt
}

func (o Operation) expired(e events.Expired, now time.Time) (Operation, error) {
	v := o.Current()
	if err := o.open(e.Version); err != nil {
		return o, err
	}
	if now.Before(v.Terms.ExpiresAt) {
		return o, ErrNotDue
	}
	o, v = o.forked(v.Version)
	v.Ended = events.StatusExpired
	return o, nil
}
