//go:build unix && !race

package chaos_test

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/test/chaos/check"
)

const racers = 4

// barrier holds matching frames until four have come or the wait is over. Opening it tells how many it held.
func (c *cluster) barrier(wait time.Duration, match func(frame) bool) (open func() int) {
	var arrived atomic.Int32
	all := make(chan struct{})
	disarm := c.traps.arm(&trap{left: racers, match: func(_ *member, f frame) bool { return match(f) }, spring: func(*member) bool {
		if arrived.Add(1) == racers {
			close(all)
		}
		select {
		case <-all:
		case <-time.After(wait):
		}
		return true
	}})
	return func() int {
		disarm()
		return int(arrived.Load())
	}
}

// cli runs the countersign command through a tap.
func (c *cluster) cli(by string, args ...string) (op api.Operation, a answer) {
	command := exec.Command(filepath.Join(bin, "countersign"), append(args, "--json")...)
	command.Env = []string{"COUNTERSIGN_URL=" + c.tapped(&member{}), "COUNTERSIGN_CA=" + c.layout.CA(), "COUNTERSIGN_CREDS=" + c.credentialsFile(by)}
	a.sent = c.now()
	out, err := command.Output()
	a.firstSent, a.received = a.sent, c.now()
	var failure api.Failure
	switch {
	case err == nil && json.Unmarshal(out, &op) == nil:
	case json.Unmarshal(out, &failure) == nil && failure.Error != nil:
		a.code = failure.Error.Code
	default:
		c.t.Errorf("countersign %v: %v: %s", args, err, out)
	}
	return op, a
}

// obey makes the call if the step says to, and reports its success.
func (j *job) obey(step api.Step, nonce string) (ran bool) {
	if step.Next != api.NextRun {
		return false
	}
	if _, err := j.call(context.Background(), client.Attempt{Action: step.Action, EffectID: step.EffectID}); err != nil {
		j.c.t.Error(err)
	}
	demand(j.c, "agent", api.Finish, api.FinishRequest{Ref: j.ref, Nonce: nonce, Result: events.Result{Outcome: events.Succeeded}})
	return true
}

// race releases four CLI processes at once, and then the appends that they cause. It requires one winner.
func (j *job) race(verb, event string, run func(racer int) (won bool)) (contenders int) {
	c, subject := j.c, j.subject()
	commands := c.barrier(patience, func(f frame) bool {
		return strings.HasPrefix(f.subject, api.CommandRoot) && strings.HasSuffix(f.subject, "."+verb)
	})
	appends := c.barrier(100*time.Millisecond, func(f frame) bool { return f.subject == subject && f.appends(event) })
	var winners atomic.Int32
	var group sync.WaitGroup
	for racer := range racers {
		group.Go(func() {
			if run(racer) {
				winners.Add(1)
			}
		})
	}
	group.Wait()
	if released := commands(); released != racers || winners.Load() != 1 {
		c.t.Errorf("%s: of %d processes released to %s, %d won", j.ID, released, verb, winners.Load())
	}
	return appends()
}

func TestRaces(t *testing.T) {
	t.Parallel()
	c := newCluster(t, racers, racers, 1)
	rounds, plain := size(2, 15), cells("")[0]

	// Commands may all fall to one copy of review-service, so rounds go on until two copies have met at the log.
	for round, claims, resumes := 0, 0, 0; !t.Failed() && (round < rounds || claims < 2 || resumes < 2); round++ {
		j := c.newJob(fmt.Sprintf("callers/%d", round), cells("caller")[0], reviewed, obliging).judged()
		j.propose()
		claims = max(claims, j.race("claim", "claimed", func(racer int) bool {
			by := []string{"ann", "bob", "cat", "editor"}[racer]
			op, a := c.cli(by, "claim", j.ID)
			j.note(check.Command{Verb: "claim", By: by, Version: 1}, op, a)
			return a.code == ""
		}))
		j.approve(1)
		resumes = max(resumes, j.race("begin", "intent", func(racer int) bool {
			nonce := fmt.Sprintf("the-nonce-of-racer-%d", racer)
			step, _ := c.cli("agent", "begin", j.Kind, "--id", j.ID, "--nonce", nonce)
			return j.obey(step, nonce)
		}))
	}

	// A worker that hears no other takes all the work.
	c.traps.arm(&trap{
		left: math.MaxInt, spring: func(*member) bool { return false },
		match: func(_ *member, f frame) bool { return f.subject == "countersign.pool."+string(keys.Worker) },
	})
	for round, met := 0, 0; met < rounds && !t.Failed(); round++ {
		j := c.newJob(fmt.Sprintf("workers/%d", round), plain, allowed, obliging).judged()
		subject := j.subject()
		intents := c.barrier(300*time.Millisecond, func(f frame) bool { return f.subject == subject && f.appends("intent") })
		j.propose()
		if j.await("has an outcome", reported); intents() == racers {
			met++
		}
	}

	c.revokeUnderAnIntent()
	c.judge()
}

// revokeUnderAnIntent holds the workers' intents, decided while authority stood, until a revocation is acknowledged.
func (c *cluster) revokeUnderAnIntent() {
	c.hire("leaver")
	j := c.newJob("revoked-under-intent", cells("")[0], reviewed, obliging).judged()
	subject, revoke := j.subject(), sync.OnceFunc(func() { c.revoke("leaver") })
	disarm := c.traps.arm(&trap{
		left: math.MaxInt, spring: func(*member) bool { revoke(); return true },
		match: func(_ *member, f frame) bool { return f.subject == subject && f.appends("intent") },
	})
	defer c.freeze(c.pools[keys.Reconciler][0].Process)() // It would block the operation before an intent was stored.
	j.propose()
	j.act("leaver", api.Approve, 1)
	j.act("ann", api.Approve, 1)
	j.await("ends", func(op api.Operation) bool {
		return op.Status == events.StatusBlocked || op.Status == events.StatusCompleted
	})
	if op := j.peek(); disarm() == 0 || op.Attempts == 0 || c.target.acted(j.key(1)) {
		c.t.Errorf("after a revocation, %d intents were stored and the target acted: %t", op.Attempts, c.target.acted(j.key(1)))
	}
}
