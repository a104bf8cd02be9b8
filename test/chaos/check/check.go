// Package check judges a run from what callers were told, what the target saw and
// what the operations read as at the end. It imports nothing from Countersign, so
// a mistake in the state machines cannot excuse itself here.
package check

import (
	"fmt"
	"slices"
	"time"
)

// Unanswered is the code of a command that may or may not have been stored, at any later time.
const Unanswered = "unanswered"

// View is an operation as a reply showed it.
type View struct {
	Revision, Version int
	Status, Claimant  string
	Approvers         []string
	Verified          bool
}

// Command is a command and its answer. Times count from the start of the run.
type Command struct {
	Verb, By string
	// Version is the one that the command named. Action is what it proposed for the next.
	Version      int
	Action       string
	Call, Return time.Duration
	// Code is empty if the command was acknowledged.
	Code string
	Saw  View
	// Repeat says that an earlier try went unanswered.
	Repeat bool
}

// Event is an entry in an operation's history.
type Event struct {
	Type, By string
	Version  int
}

// Span is a stretch of the run.
type Span struct{ From, To time.Duration }

// Operation is one operation from start to end.
type Operation struct {
	ID, Kind string
	Quorum   int
	// Dedupes and Truthful describe its target and its verifier.
	Dedupes, Truthful bool
	Commands          []Command

	Final   View
	History []Event
	// Listed says that it is on the list of unknown outcomes.
	Listed bool
}

// Request is a call that reached the target.
type Request struct {
	Key, Body string
	At        time.Duration
	// Acted says that the call changed the world.
	Acted bool
	// Absents counts the lookups of the key that the target had answered with "absent" by then.
	Absents int
}

// Run is the evidence.
type Run struct {
	Scope      string
	Operations []*Operation
	Requests   []Request
	// Revoked holds when each revocation was acknowledged.
	Revoked map[string]time.Duration
	// Paused holds, by kind, the spans from a pause's acknowledgement to the first request to lift it.
	Paused map[string][]Span
	// Cuts are the spans in which a server that was cut off may have believed itself the leader.
	Cuts []Span
}

// Rule names a promise.
type Rule string

// The promises that a run can break.
const (
	Duplicate    Rule = "duplicate effects"
	BlindResend  Rule = "blind resends"
	Unauthorized Rule = "unauthorized effects"
	Lost         Rule = "acknowledged writes lost"
	Untrue       Rule = "untrue records"
	Stranded     Rule = "neither settled nor listed"
	NotLinear    Rule = "histories not linearizable"
)

// Rules lists them.
func Rules() []Rule {
	return []Rule{Duplicate, BlindResend, Unauthorized, Lost, Untrue, Stranded, NotLinear}
}

// Violation is one broken promise.
type Violation struct {
	Rule       Rule
	ID, Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s: %s", v.Rule, v.ID, v.Detail) }

// Verdict is the judgement of a run.
type Verdict struct {
	Violations []Violation
	Effects    int
	// StaleReads counts the histories that are linearizable only because a cut-off server may answer reads.
	StaleReads int
}

func (v *Verdict) add(rule Rule, op *Operation, format string, args ...any) {
	v.Violations = append(v.Violations, Violation{rule, op.ID, fmt.Sprintf(format, args...)})
}

// Judge checks every promise.
func Judge(run Run) (v Verdict) {
	unclaimed := map[string][]Request{}
	for _, r := range run.Requests {
		unclaimed[r.Key] = append(unclaimed[r.Key], r)
	}
	for _, op := range run.Operations {
		effects := 0
		for version, action := range op.actions() {
			key := EffectID(run.Scope, op.ID, version)
			effects += v.judgeRequests(run, op, version, action, unclaimed[key])
			delete(unclaimed, key)
		}
		if v.Effects += effects; effects > 1 {
			v.add(Duplicate, op, "the target acted %d times", effects)
		}
		v.judgeEnding(op, effects)
		v.judgeAnswers(op)
		v.judgeOrder(op, run.Cuts)
	}
	for key, requests := range unclaimed {
		v.add(Unauthorized, &Operation{ID: key}, "nobody proposed %s", requests[0].Body)
	}
	return v
}

func (v *Verdict) judgeEnding(op *Operation, effects int) {
	switch status := op.Final.Status; {
	case op.Final.Verified && !op.Truthful:
		v.add(Untrue, op, "it is verified, but its verifier never said present")
	case status == "completed":
		if effects == 0 {
			v.add(Untrue, op, "it is completed, but the target did not act")
		}
	case slices.Contains([]string{"rejected", "canceled", "expired", "blocked", "execution-failed"}, status):
		if effects > 0 {
			v.add(Untrue, op, "it is %s, but the target acted", status)
		}
	case !op.Listed:
		v.add(Stranded, op, "it is %q", status)
	}
}

// eventOf gives the event that a command adds, if it adds one.
func eventOf(c Command) (Event, bool) {
	name, adds := map[string]string{
		"propose": "proposed", "edit": "edited", "reopen": "reopened", "claim": "claimed", "approve": "approved",
		"reject": "rejected", "cancel": "canceled", "escalate": "escalated", "resolve": "resolved",
	}[c.Verb]
	if c.Action != "" {
		return Event{name, c.By, c.Version + 1}, adds
	}
	return Event{name, c.By, c.Version}, adds
}

// judgeAnswers compares what callers were told with the history.
func (v *Verdict) judgeAnswers(op *Operation) {
	acknowledged, possible := map[Event]bool{}, map[Event]bool{}
	for _, c := range op.Commands {
		if e, adds := eventOf(c); adds {
			acknowledged[e], possible[e] = acknowledged[e] || c.Code == "", possible[e] || c.mayCount()
		}
		if c.Saw.Revision > op.Final.Revision || (c.Saw.Status == "completed" && op.Final.Status != "completed") {
			v.add(Lost, op, "%s showed %+v, but it ended as %+v", c.Verb, c.Saw, op.Final)
		}
	}
	for e, must := range acknowledged {
		switch n := op.count(func(other Event) bool { return other == e }); {
		case n == 0 && must:
			v.add(Lost, op, "%+v is not in the history", e)
		case n > 1 || (n == 1 && !possible[e]):
			v.add(Untrue, op, "%+v was refused or repeated, and is in the history %d times", e, n)
		}
	}
}

func (c Command) mayCount() bool { return c.Code == "" || c.Code == Unanswered }

func (op *Operation) count(matches func(Event) bool) (n int) {
	for _, e := range op.History {
		if matches(e) {
			n++
		}
	}
	return n
}
