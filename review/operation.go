// Package review is the state machine of an operation: its proposal versions,
// votes, retention and, through package ledger, its attempts. It does no I/O and
// reads no clock.
//
// One function, step, holds every rule about transitions. A decision proposes an
// event to it and replay feeds stored events to it, so what can be written and
// what can be read back never differ. Who may act is the caller's question.
package review

import (
	"slices"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/ledger"
)

// Limits on one operation.
const (
	MaxQuorum   = 16
	MaxVersions = 100
)

// Vote is one person's decision on a version.
type Vote struct {
	By       string
	Approves bool
	Reason   string
	At       time.Time
}

// Version is one proposal and all that happened to it.
type Version struct {
	events.Draft
	events.Grounds
	CreatedAt time.Time
	// Editors are those who changed the action since it was proposed.
	Editors   []string
	Votes     []Vote
	Claimant  string
	Escalated bool
	// Ended is the status in which the version stopped short of an effect, if it did.
	Ended events.Status
	// Ending is the rejection or cancellation that stopped it.
	Ending     events.Act
	Denial     events.Denied
	ApprovedAt time.Time
	Prechecked bool
	// WaivedFor is the later version that may run on the operators' word that this one did not happen.
	WaivedFor int
	Check     Check
	Effect    ledger.Effect
}

// Voters are those who approved the version.
func (v *Version) Voters() []string {
	var names []string
	for _, vote := range v.Votes {
		if vote.Approves {
			names = append(names, vote.By)
		}
	}
	return names
}

// VoteBy finds a person's vote.
func (v *Version) VoteBy(name string) (Vote, bool) {
	if i := slices.IndexFunc(v.Votes, func(vote Vote) bool { return vote.By == name }); i >= 0 {
		return v.Votes[i], true
	}
	return Vote{}, false
}

// Operation is one intended change to the world. It is a value that no method
// changes; the zero value is an operation that does not exist.
type Operation struct {
	Address  events.Address
	Revision int
	Head     events.Link
	Status   events.Status

	ID, Kind, Requester string
	// FormerRequesters have handed the operation on, and stay barred from what a requester may not do.
	FormerRequesters []string
	Subjects         []string
	Compensates      string
	CreatedAt        time.Time
	UpdatedAt        time.Time
	Versions         []Version
	Imported         *events.Imported

	// FirstSeq is the sequence of the first event, OpenedSeq that of the latest
	// proposal or reopening, and Released that of the last recovery to release it.
	FirstSeq, OpenedSeq, Released uint64
	// stoppedSeq is that of the last event after which no attempt was to come, and stopped says that this is Head.
	stoppedSeq uint64
	stopped    bool
	// RanUnrecorded says that the target shows the effect of a version whose attempt the log has lost.
	RanUnrecorded bool

	RetainUntil time.Time
	Held        bool
	Tombstone   *events.Tombstoned
	// Closed says that an operator ended a quarantine; nothing else is known of the operation.
	Closed bool
	Purge  *events.Purged
}

// Quarantined stands in for an operation whose history does not replay.
func Quarantined(address events.Address, head events.Link) Operation {
	return Operation{Address: address, Head: head, Status: events.StatusQuarantined}
}

// RequestedBy reports whether the principal is, or once was, the requester.
func (o Operation) RequestedBy(name string) bool {
	return name == o.Requester || slices.Contains(o.FormerRequesters, name)
}

// Exists reports whether the id is taken.
func (o Operation) Exists() bool { return o.Status != "" }

// noVersion stands in for a version that does not exist.
var noVersion Version

// Current is the latest version, or zero if there is none. Like every *Version
// from an operation, it is shared and only for reading.
func (o Operation) Current() *Version {
	v, _ := o.Version(len(o.Versions))
	return v
}

// Version finds a version by its number.
func (o Operation) Version(number int) (*Version, bool) {
	if number < 1 || number > len(o.Versions) {
		return &noVersion, false
	}
	return &o.Versions[number-1], true
}

// Dispatched reports whether any attempt was, or may have been, made.
func (o Operation) Dispatched() bool {
	if o.Purge != nil {
		return o.Purge.Dispatched
	}
	return o.Closed || o.RanUnrecorded || o.Imported != nil || o.Status == events.StatusQuarantined ||
		slices.ContainsFunc(o.Versions, func(v Version) bool { return len(v.Effect.Attempts) > 0 })
}

// Size estimates the memory that the operation holds, for caches.
func (o Operation) Size() int {
	const perPart = 1024
	size := perPart
	for i := range o.Versions {
		v := &o.Versions[i]
		size += perPart*(1+len(v.Effect.Attempts)) + len(v.Action) + len(v.Presentation) + len(v.Summary)
	}
	return size
}

// forked returns the operation with versions of its own, and the one of them to change.
func (o Operation) forked(number int) (Operation, *Version) {
	o.Versions = slices.Clone(o.Versions)
	return o, &o.Versions[number-1]
}

func (o Operation) status() events.Status {
	v := o.Current()
	switch state := v.Effect.State(); {
	case o.Tombstone != nil:
		return events.StatusTombstoned
	case o.Imported != nil || state == ledger.Succeeded:
		return events.StatusCompleted
	case state == ledger.InFlight || state == ledger.Uncertain:
		return events.StatusResuming
	case state == ledger.Failed:
		return events.StatusExecutionFailed
	case v.Ended != "":
		return v.Ended
	case state == ledger.Retrying:
		return events.StatusResuming
	case !v.ApprovedAt.IsZero():
		return events.StatusApproved
	case v.Escalated:
		return events.StatusEscalated
	case v.Claimant != "":
		return events.StatusClaimed
	}
	return events.StatusPending
}

// Waiting reports whether the current version may yet run and has provably had no effect.
func (o Operation) Waiting() bool {
	retrying := o.Status == events.StatusResuming && o.Current().Effect.State() == ledger.Retrying
	return o.Status.InReview() || o.Status == events.StatusApproved || retrying
}
