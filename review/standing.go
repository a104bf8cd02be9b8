package review

import (
	"time"

	"countersign.example/countersign/events"
)

// PolicyMark shortens a policy pin's digest for a Standing.
func PolicyMark(pin events.Pin) string {
	const length = 16
	digits := pin.Digest.Hex()
	return digits[:min(length, len(digits))]
}

// Standing summarises the operation for indexes, without any of its content.
func (o Operation) Standing() events.Standing {
	v := o.Current()
	_, verifyAt := o.Unverified()
	_, doubtAt := o.Doubtful()
	for _, earlier := range o.Unchecked() {
		if quiet := earlier.Effect.QuietAt(); quiet.After(verifyAt) {
			verifyAt = quiet
		}
	}
	if o.AwaitsCheck() {
		verifyAt = o.UpdatedAt
	}
	s := events.Standing{
		Status: o.Status, Kind: o.Kind, Tier: v.Terms.Tier, Requester: o.Requester,
		VerifyAt: milli(verifyAt), DoubtAt: milli(doubtAt), TimerAt: milli(o.timerAt()),
		Purging: o.Tombstone != nil && o.Tombstone.Erasure, Purged: o.Purge != nil,
	}
	if !o.CreatedAt.IsZero() {
		s.CreatedMicro = o.CreatedAt.UnixMicro()
	}
	if v.Terms.RunBy == events.RunByWorker {
		s.DispatchAt = milli(o.NextAttemptAt())
		if s.DispatchAt != 0 && o.Status == events.StatusApproved {
			s.DispatchAt = v.ApprovedAt.UnixMilli() // Due at once, not at the next millisecond.
		}
	}
	if o.Waiting() {
		s.Policy, s.Voters = PolicyMark(v.Terms.Policy), v.Voters()
	}
	if s.Shelf() != events.ShelfOpen {
		s.RetainUntil = milli(o.RetainUntil)
	}
	return s
}

// milli rounds up, so that work is really due when its time comes.
func milli(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Add(time.Millisecond - 1).UnixMilli()
}
