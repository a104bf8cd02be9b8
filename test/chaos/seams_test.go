//go:build unix && !race

package chaos_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/test/chaos/check"
)

// side is which side of an append a kill falls on: the server never gets the
// event, or has stored it and the process never learns so.
type side string

const (
	before side = "before"
	after  side = "after"
)

var sides = []side{before, after}

// loss is what a kill costs an operation.
type loss int

const (
	// nothing: the call is made and its outcome stored.
	nothing loss = iota
	// theCall: there is an intent, and the target has not acted.
	theCall
	// theOutcome: the target has acted, and the log does not say so.
	theOutcome
)

// ending is how an operation of this kind must end after the loss.
type ending struct {
	status                  string
	acted, verified, listed bool
}

func (l loss) ending(k kind) ending {
	resent := l != nothing && k.dedupes && k.verifier != "unknown"
	e := ending{status: "resuming", acted: l != theCall || resent}
	e.verified = e.acted && k.truthful()
	if l == nothing || resent || e.verified {
		e.status = "completed"
	}
	e.listed = e.status == "resuming" || k.verifier == "absent"
	return e
}

// seams runs one operation for each kill, and remembers how each must end.
type seams struct {
	*cluster
	endings map[*job]ending
	kills   atomic.Int32
}

func (s *seams) kill(m *member) bool {
	s.kills.Add(1)
	return s.cluster.kill(m)
}

// lay arms a kill for whichever process first sends a matching frame.
func (s *seams) lay(name string, at side, match func(frame) bool) (sprung func()) {
	t := &trap{left: 1, stored: at == after, spring: s.kill, match: func(_ *member, f frame) bool { return match(f) }}
	s.traps.arm(t)
	return func() {
		s.until("the kill "+name+" has happened", func() bool { return s.traps.sprung(t) == 1 })
		s.recovered(s.members()...)
	}
}

func (s *seams) layAt(j *job, at side, event string) (sprung func()) {
	subject := j.subject()
	return s.lay(j.ID, at, func(f frame) bool { return f.subject == subject && f.appends(event) })
}

func (s *seams) job(seam string, k kind, amount int, mood string, l loss) *job {
	j := s.newJob(strings.ReplaceAll(seam, " ", "-")+"/"+k.String(), k, amount, mood).judged()
	s.endings[j] = l.ending(k)
	return j
}

// some is every cell in the full run, and otherwise one, which varies.
func (s *seams) some(use string) []kind {
	at := (len(s.jobs) + int(*seed%6)) % 6
	return size(cells(use)[at:at+1], cells(use))
}

func reported(op api.Operation) bool { return op.Outcome != "" }

func TestKillAtEverySeam(t *testing.T) {
	t.Parallel()
	s := &seams{cluster: newCluster(t, 2, 1, 1), endings: map[*job]ending{}}
	s.answerWithin = 300 * time.Millisecond
	for _, at := range sides {
		s.aroundReviewAppends(at)
		s.aroundCallerAppends(at)
		s.aroundOtherAppends(at)
	}
	s.beforeReplies()
	verdicts := s.aroundVerdicts()
	s.aroundTheCall()
	for _, sprung := range verdicts {
		sprung()
	}
	s.judge()
	for j, want := range s.endings {
		got := ending{j.Final.Status, s.target.acted(j.key(j.Final.Version)), j.Final.Verified, j.Listed}
		if got != want {
			t.Errorf("%s ended %+v, want %+v", j.ID, got, want)
		}
	}
	t.Logf("%d kills at seams, %d operations judged", s.kills.Load(), len(s.jobs))
}

// aroundReviewAppends kills review-service at each event on the way to a dispatch.
func (s *seams) aroundReviewAppends(at side) {
	for event, story := range map[string]func(*job){
		"proposed":  func(j *job) { j.approve(1) },
		"approved":  func(j *job) { j.approve(1) },
		"claimed":   func(j *job) { j.act("cat", api.Claim, 1); j.approve(1) },
		"escalated": func(j *job) { j.act("ops", api.Escalate, 1); j.approve(1) },
		"edited":    func(j *job) { j.act("ann", api.Approve, 1); j.edit(); j.approve(2) },
		"rejected":  func(j *job) { j.act("cat", api.Reject, 1); j.reopen(); j.approve(2) },
		"canceled":  func(j *job) { j.act("agent", api.Cancel, 1); j.reopen(); j.approve(2) },
		"reopened":  func(j *job) { j.act("agent", api.Cancel, 1); j.reopen(); j.approve(2) },
	} {
		for _, k := range s.some("") {
			j := s.job(string(at)+" "+event, k, reviewed, obliging, nothing)
			sprung := s.layAt(j, at, event)
			j.propose()
			story(j)
			sprung()
			j.await("has an outcome", reported)
		}
	}
}

func (j *job) reopen() {
	tell(j, check.Command{By: "agent", Version: 1, Action: j.action(1)}, api.Reopen, api.ReopenRequest{ActRequest: j.at(1)})
}

// aroundCallerAppends kills review-service under a caller that runs the effect itself. Its nonce saves it from any loss.
func (s *seams) aroundCallerAppends(at side) {
	for _, event := range []string{"intent", "renewed", "outcome"} {
		for _, k := range s.some("caller") {
			j := s.job(string(at)+" "+event, k, allowed, obliging, nothing)
			sprung, nonce := s.layAt(j, at, event), "the nonce of "+j.ID
			j.propose()
			step, _ := demand(s.cluster, "agent", api.Begin, api.BeginRequest{ProposeRequest: j.proposal(), Nonce: nonce})
			demand(s.cluster, "agent", api.Renew, api.RenewRequest{Ref: j.ref, Nonce: nonce})
			j.obey(step, nonce)
			sprung()
		}
	}
}

// beforeReplies kills review-service when the last vote is stored and its reply is on the way.
func (s *seams) beforeReplies() {
	for _, k := range s.some("") {
		j := s.job("before the reply", k, reviewed, obliging, nothing)
		sprung := s.lay(j.ID, before, func(f frame) bool { return strings.Contains(f.subject, ".bob.") && f.holds(j.ID) })
		j.propose()
		j.approve(1)
		sprung()
		j.await("has an outcome", reported)
	}
}

// aroundVerdicts kills the reconciler as it records what became of a call that the
// target answered with an error. Absent counts only after the lease, so these wait in the background.
func (s *seams) aroundVerdicts() (sprung []func()) {
	for _, at := range sides {
		for _, k := range s.some("") {
			j := s.job(string(at)+" reconciled", k, allowed, hiding, theOutcome)
			done := s.layAt(j, at, "reconciled")
			j.propose()
			if j.await("has an outcome", reported); k.verifier == "absent" {
				sprung = append(sprung, done)
			} else {
				done()
			}
		}
	}
	return sprung
}

// aroundTheCall kills the worker at each step from intent to outcome, in every cell.
func (s *seams) aroundTheCall() {
	atAppend := func(at side, event string) func(*job) func() {
		return func(j *job) func() { return s.layAt(j, at, event) }
	}
	atTarget := func(acts bool) func(*job) func() {
		return func(j *job) func() {
			var killed atomic.Bool
			worker := s.pools[keys.Worker][0]
			s.target.ambush(j.key(1), ambush{acts, func() { killed.Store(!s.kill(worker)) }})
			return func() {
				s.until("the kill "+j.ID+" has happened", killed.Load)
				s.recovered(worker)
			}
		}
	}
	// The short run leaves out the kills that differ from a neighbour only in what the worker knew.
	for _, seam := range []struct {
		name  string
		lay   func(*job) func()
		loss  loss
		cells []kind
	}{
		{"before the intent", atAppend(before, "intent"), nothing, s.some("")},
		{"after the outcome", atAppend(after, "outcome"), nothing, s.some("")},
		{"after the intent", atAppend(after, "intent"), theCall, cells("")},
		{"before the effect", atTarget(false), theCall, s.some("")},
		{"after the effect", atTarget(true), theOutcome, cells("")},
		{"before the outcome", atAppend(before, "outcome"), theOutcome, s.some("")},
	} {
		for _, k := range seam.cells {
			j := s.job(seam.name, k, allowed, obliging, seam.loss)
			sprung := seam.lay(j)
			j.propose()
			if sprung(); seam.loss == nothing {
				j.await("has an outcome", reported)
			}
		}
	}
}

// aroundOtherAppends kills at the events for which the kind of target makes no
// difference. The command is sent again, and the event must be stored just once.
func (s *seams) aroundOtherAppends(at side) {
	c, plain := s.cluster, cells("")[0]
	once := func(j *job, event string, story func()) {
		sprung := s.layAt(j, at, event)
		story()
		sprung()
		s.until(fmt.Sprintf("%s holds one %s event", j.ID, event), func() bool { return j.stored(event) == 1 })
	}
	reason := func(j *job) api.ReasonRequest { return api.ReasonRequest{Ref: j.ref, Reason: "a test"} }

	j := c.newJob(string(at)+"/retention", plain, fleeting, obliging)
	once(j, "expired", j.propose)
	once(j, "held", func() { demand(c, "ops", api.Hold, api.HoldRequest{ReasonRequest: reason(j)}) })
	once(j, "hold-lifted", func() { demand(c, "ops", api.Hold, api.HoldRequest{ReasonRequest: reason(j), Lift: true}) })
	once(j, "tombstoned", func() { demand(c, "ops", api.Delete, reason(j)) })
	once(j, "purged", func() { demand(c, "ops", api.Purge, j.ref) })

	j = c.newJob(string(at)+"/refused", plain, allowed, refusing).judged()
	j.propose()
	j.await("has an outcome", reported)
	once(j, "prechecked", j.reopen)
	j.await("has an outcome", reported)

	j = c.newJob(string(at)+"/doubt", kind{verifier: "unknown"}, allowed, hiding).judged()
	j.propose()
	j.await("has an outcome", reported)
	once(j, "resolved", func() {
		request := api.ResolveRequest{ActRequest: j.at(1), Happened: new(true), Evidence: "the target's record"}
		request.Reason = "seen at the target"
		tell(j, check.Command{By: "ops", Version: 1}, api.Resolve, request)
	})

	control := func(event string, command func()) {
		sprung := s.lay(string(at)+" "+event, at, func(f frame) bool { return f.appends(event) })
		command()
		sprung()
	}
	voter, lift := "voter-"+string(at), func() {}
	control("applied", func() { c.hire(voter) })
	control("pause-set", func() { lift = c.pause() })
	j = c.newJob(string(at)+"/revoked", guarded, reviewed, obliging).judged()
	j.propose()
	j.act(voter, api.Approve, 1)
	j.act("ann", api.Approve, 1)
	once(j, "authorization-denied", func() { control("principal-revoked", func() { c.revoke(voter) }) })
	lift()
}

// stored counts the job's events of one type in the stream itself, since no verb shows a purged history.
func (j *job) stored(event string) (n int) {
	_ = j.c.log().Scan(context.Background(), j.subject(), 0, func(m stream.Message) bool {
		if (frame{subject: m.Subject, raw: m.Data}).appends(event) {
			n++
		}
		return true
	})
	return n
}
