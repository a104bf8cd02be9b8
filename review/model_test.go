package review_test

import (
	"flag"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"countersign.example/countersign/events"
)

// model is a naive restatement of the rules for a plain target: it keeps a status
// and a few fields, and changes them in place. Each method says whether it changed anything.
type model struct {
	status             events.Status
	version            int
	votes              map[string]bool
	claimed, escalated bool
	age                time.Duration
	// sinceIntent and outcome describe the current version's one attempt.
	sinceIntent time.Duration
	outcome     events.OutcomeKind
	// unchecked says that an earlier version was dispatched and has not been checked for this one.
	everDispatched, unchecked bool
}

func (m *model) fresh(escalated bool) bool {
	*m = model{status: events.StatusPending, version: m.version + 1, votes: map[string]bool{}, everDispatched: m.everDispatched, unchecked: m.everDispatched}
	if m.escalated = escalated; escalated {
		m.status = events.StatusEscalated
	}
	return true
}

func (m *model) inReview() bool {
	return m.status == events.StatusPending || m.status == events.StatusClaimed || m.status == events.StatusEscalated
}
func (m *model) waiting() bool { return m.inReview() || m.status == events.StatusApproved }
func (m *model) inTime() bool  { return m.age < time.Hour }

func (m *model) become(allowed bool, status events.Status) bool {
	if allowed {
		m.status = status
	}
	return allowed
}

func (m *model) vote(by string, version int, approves bool) bool {
	if by == "agent" || version != m.version || !m.inReview() || !m.inTime() || m.votes[by] {
		return false
	}
	m.votes[by] = true
	m.become(len(m.votes) == 2, events.StatusApproved)
	m.become(!approves, events.StatusRejected)
	return true
}

func (m *model) claim() bool {
	if !m.inReview() || !m.inTime() || m.claimed {
		return false
	}
	m.claimed = true
	m.become(!m.escalated, events.StatusClaimed)
	return true
}

func (m *model) tick() bool {
	if m.inReview() && m.inTime() && !m.escalated && m.age >= 30*time.Minute {
		m.escalated, m.claimed = true, false
		return m.become(true, events.StatusEscalated)
	}
	return m.become(m.waiting() && !m.inTime(), events.StatusExpired)
}

func (m *model) reopen() bool {
	switch m.status { //nolint:exhaustive // The rest are open or have succeeded.
	case events.StatusRejected, events.StatusCanceled, events.StatusExpired, events.StatusBlocked, events.StatusExecutionFailed:
		return m.fresh(false)
	}
	return m.waiting() && !m.inTime() && m.fresh(false)
}

func (m *model) begin() bool {
	if m.status != events.StatusApproved || !m.inTime() || m.unchecked {
		return false
	}
	m.everDispatched, m.sinceIntent = true, 0
	return m.become(true, events.StatusResuming)
}

func (m *model) finish(outcome events.OutcomeKind) bool {
	m.outcome = outcome
	m.become(outcome == events.Succeeded, events.StatusCompleted)
	m.become(outcome == events.FailedAfterSend, events.StatusExecutionFailed)
	return true
}

func (m *model) resolve(happened bool) bool {
	if m.status != events.StatusResuming {
		return false
	}
	if happened {
		return m.become(m.outcome != "" || m.sinceIntent >= lease, events.StatusCompleted)
	}
	return m.become(m.sinceIntent >= lease+lag, events.StatusExecutionFailed)
}

func TestTheStateMachineAgreesWithANaiveModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "20300101"); err != nil {
			t.Fatal(err)
		}
	}
	reached := map[events.Status]bool{}
	rapid.Check(t, func(t *rapid.T) {
		s, m := &story{now: start}, &model{}
		both := func(command move, changed bool) {
			stored, err := s.play(command)
			if stored != changed || s.op.Status != m.status || len(s.op.Versions) != m.version {
				t.Fatalf("stored %v (%v), %s at version %d; the model: %v, %+v", stored, err, s.op.Status, len(s.op.Versions), changed, m)
			}
			reached[m.status] = true
		}
		both(proposed, m.fresh(false))
		for i := range rapid.IntRange(100, 300).Draw(t, "length") {
			if m.version < 90 && m.status != events.StatusCompleted {
				randomCommand(t, i, m, both)
			}
		}
	})
	if want := len(events.Statuses()) - len([]events.Status{events.StatusTombstoned, events.StatusQuarantined}); len(reached) != want {
		t.Errorf("the commands reached only %v", reached)
	}
}

func randomCommand(t *rapid.T, i int, m *model, both func(move, bool)) {
	by := rapid.SampledFrom([]string{"ann", "bob", "cy", "agent"}).Draw(t, "by")
	switch rapid.SampledFrom([]string{
		"approve", "begin", "approve", "finish", "wait", "resolve", "check", "reopen", "stale", "reject", "claim", "edit", "tick", "cancel", "deny", "propose",
	}).Draw(t, "command") {
	case "approve":
		both(vote(by, m.version, true), m.vote(by, m.version, true))
	case "stale":
		both(vote(by, m.version-1, true), false)
	case "reject":
		both(vote(by, m.version, false), m.vote(by, m.version, false))
	case "claim":
		both(claim(by), by != "agent" && m.claim())
	case "edit":
		both(edit(by, m.version, "edit "+strconv.Itoa(i)), m.waiting() && m.inTime() && m.fresh(m.escalated))
	case "propose":
		both(proposed, false)
	case "cancel":
		both(cancel, m.become(m.waiting() || m.status == events.StatusBlocked, events.StatusCanceled))
	case "deny":
		both(deny, m.become(m.waiting(), events.StatusBlocked))
	case "tick":
		both(tick, m.tick())
	case "reopen":
		both(reopen(m.version, 2), m.reopen())
	case "begin":
		both(begin, m.begin())
	case "check":
		m.age, m.sinceIntent = m.age+lease+lag, m.sinceIntent+lease+lag
		both(quiet, false)
		due := m.status == events.StatusApproved && m.unchecked
		m.unchecked = m.unchecked && !due
		both(precheck(events.Absent), due)
	case "finish":
		if m.status == events.StatusResuming && m.outcome == "" && m.sinceIntent < lease {
			outcome := rapid.SampledFrom([]events.OutcomeKind{events.FailedAfterSend, events.UnknownOutcome, events.Succeeded}).Draw(t, "outcome")
			both(finish(outcome), m.finish(outcome))
		}
	case "resolve":
		happened := rapid.Bool().Draw(t, "happened")
		both(resolve(by, happened), by != "agent" && m.resolve(happened))
	case "wait":
		d := rapid.SampledFrom([]time.Duration{time.Second, lease, 31 * time.Minute}).Draw(t, "for")
		m.age, m.sinceIntent = m.age+d, m.sinceIntent+d
		both(after(d), false)
	}
}
