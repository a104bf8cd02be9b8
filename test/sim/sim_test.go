package sim_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/policy"
)

var (
	seeds = flag.Uint64("seeds", 25, "how many seeds to run in each regime")
	first = flag.Uint64("seed", 1, "the first seed")
)

// founded is the control state that every run starts from.
var founded = sync.OnceValue(func() *policy.Control {
	principals := []events.Principal{{Name: "agent", Roles: []string{policy.RoleRequester}}}
	for _, name := range reviewers {
		principals = append(principals, events.Principal{Name: name, Roles: []string{policy.RoleReviewer}})
	}
	expires, empty := events.Duration(time.Minute), &policy.Control{}
	return must(empty.Preview(*must(empty.Diff("ops", scope.Project, &policy.Document{
		Tiers: map[string]policy.Tier{
			policy.DefaultTier: {Quorum: 1, Expires: expires},
			"high":             {Quorum: 2, Expires: expires, EscalateAfter: expires / 2},
		},
		Actions: map[string]policy.Action{"refund": {Rules: []policy.Rule{
			{When: "action.amount <= 100", Then: policy.Allow}, {Then: policy.Review, Tier: "high"},
		}}},
	}, principals))))
})

func simulate(seed uint64, r regime) *world {
	w := &world{regime: r, rand: rand.New(rand.NewPCG(seed, 0)), control: founded(), seq: 1, revokedAt: map[string]uint64{}, seen: map[string]int{}}
	for i := range 12 {
		s := &subject{id: fmt.Sprint("refund/", i), verifier: pick(w.rand, "truthful", "truthful", "absent", "unknown", "none")}
		s.address, s.states = events.Address{Scope: scope, Handle: fmt.Sprint("h", i)}, slices.Grow(s.states, 1)[:1]
		s.terms = events.TargetTerms{MaxAttempts: 4, Backoff: events.Duration(time.Second), Lag: events.Duration(realLag + maxSkew)}
		if w.rand.IntN(3) > 0 {
			s.terms.DedupeWindow = events.Duration(realWindow - maxSkew)
		}
		if s.terms.DedupeWindow > 0 && !r.forgets {
			s.terms.DedupeWindow = events.Duration(time.Hour)
		}
		w.subjects = append(w.subjects, s)
	}
	for i := range 3 {
		w.spawn(fmt.Sprint("worker", i), 700*time.Millisecond, work)
		w.spawn("reconciler", 2*time.Second, reconcile)
		w.spawn("person", 700*time.Millisecond, command)
	}
	w.spawn("operator", 6*time.Second, operate)
	w.spawn("admin", 5*time.Second, administer)
	w.run()
	if len(w.breaches) == 0 {
		w.checkConvergence()
	}
	return w
}

// checkConvergence requires that, once the faults have stopped, nothing waits but for a person who may not act.
func (w *world) checkConvergence() {
	for _, s := range w.subjects {
		op := s.head()
		standing, acted := op.Standing(), len(s.effects) > 0
		w.require(!op.Waiting() && standing.DispatchAt == 0, s, "still waiting as "+string(op.Status))
		w.require(acted == op.Happened(), s, fmt.Sprintf("it ended %s, and the target acted: %t", op.Status, acted))
		w.require(op.Status != events.StatusResuming || (!w.attests && standing.DoubtAt != 0), s, "unsettled, and not left to a person")
	}
}

func TestSafeThroughoutAndConvergentAfterwards(t *testing.T) {
	seen := map[string]int{}
	for name, r := range map[string]regime{"bounded": {forgets: true, attests: true}, "wild": {wild: true}} {
		for seed := *first; seed < *first+*seeds; seed++ {
			w := simulate(seed, r)
			if len(w.breaches) > 0 {
				id, _, _ := strings.Cut(w.breaches[0], ": ")
				story := slices.DeleteFunc(w.trace, func(line string) bool { return !strings.Contains(line, " "+id+" ") })
				t.Fatalf("%s, -seed %d: %s\n%s", name, seed, w.breaches[0], strings.Join(story, "\n"))
			}
			for what, n := range w.seen {
				seen[what] += n
			}
		}
	}
	t.Log(seen)
	for _, what := range []string{
		"crash", "freeze", "stale state", "late append", "lost acknowledgement", "conflict", "stall before the call", "revocation",
		"resend", "deduplicated", "edited", "reopened", "prechecked", "resolved", "expired", "escalated", "authorization-denied",
	} {
		if *seeds >= 25 && seen[what] == 0 {
			t.Errorf("no run had: %s", what)
		}
	}
}

func TestASeedRepeats(t *testing.T) {
	if a, b := simulate(7, regime{wild: true}), simulate(7, regime{wild: true}); !slices.Equal(a.trace, b.trace) {
		t.Fatal("two runs of one seed differ")
	}
}

// The documented assumptions are needed, and the simulation sees it when they fail.
func TestUnboundedStallsBreakWhatRestsOnTime(t *testing.T) {
	for name, r := range map[string]regime{"an attestation": {wild: true, attests: true}, "a dedupe window": {wild: true, forgets: true}} {
		broken := false
		for seed := uint64(1); seed < 2000 && !broken; seed++ {
			broken = slices.ContainsFunc(simulate(seed, r).breaches, func(breach string) bool { return strings.Contains(breach, "a duplicate effect") })
		}
		if !broken {
			t.Errorf("no stall outlasted %s", name)
		}
	}
}
