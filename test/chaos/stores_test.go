//go:build unix && !race

package chaos_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/test/chaos/check"
)

func TestAFullStoreStillTakesOutcomes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, 1, "NODE_STORE_LIMIT=6MB")
	const nonce = "a nonce for every open attempt"
	open := map[*job]api.Step{}
	for i := range 20 {
		j := c.newJob(fmt.Sprintf("open/%d", i), cells("caller")[0], allowed, obliging).judged()
		j.propose()
		open[j], _ = demand(c, "agent", api.Begin, api.BeginRequest{ProposeRequest: j.proposal(), Nonce: nonce, Lease: events.Duration(time.Hour)})
	}
	c.fill()

	// The figures in memory are gone after this, and the room must still be held.
	c.endPools(syscall.SIGKILL)
	c.startPools()
	c.fill()
	largest := fmt.Appendf(nil, `{"note":%q}`, strings.Repeat("n", 16_000))
	for j, step := range open {
		must(j.call(t.Context(), client.Attempt{Action: step.Action, EffectID: step.EffectID}))
		result := events.Result{Outcome: events.Succeeded, Fields: largest}
		if op, _ := demand(c, "agent", api.Finish, api.FinishRequest{Ref: j.ref, Nonce: nonce, Result: result}); op.Receipt.Dropped {
			t.Errorf("%s lost its receipt", j.ID)
		}
	}
	c.revoke("cat")

	c.endNodes(syscall.SIGTERM)
	for _, n := range c.nodes {
		n.Env = append(n.Env, "NODE_STORE_LIMIT=1GB")
	}
	c.startNodes()
	c.newJob("with-room", cells("")[0], allowed, obliging).judged().propose()
	c.judge()
}

// fill has workers run ever smaller actions, from several callers at once, until each size is refused for lack of room.
func (c *cluster) fill() {
	agent, round := c.as("agent"), c.now().Milliseconds()
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i, padding := 0, 64<<10; padding >= 1<<10 && !c.t.Failed(); i++ {
				j := c.newJob(fmt.Sprintf("fill/%d/%d/%d", round, caller, i), cells("")[0], allowed, slow+strings.Repeat(".", padding))
				sent := c.now()
				switch op, err := agent.Propose(c.t.Context(), j.proposal()); {
				case err == nil:
					j.judged().note(check.Command{Verb: "propose", By: "agent", Action: j.action(1)}, op, answer{firstSent: sent, sent: sent, received: c.now()})
				case api.CodeOf(err) == api.CodeBusy && strings.Contains(err.Error(), "stor"):
					padding /= 4
				default:
					c.t.Errorf("want a refusal that names the storage, got: %v", err)
				}
			}
		})
	}
	callers.Wait()
}

// upkeep runs a command as whoever holds the keys.
func (c *cluster) upkeep(args ...string) {
	command := exec.Command(filepath.Join(bin, "countersign"), append(args, "--dir", c.layout.Master(), "--config", c.layout.Config())...)
	if out, err := command.CombinedOutput(); err != nil {
		c.t.Errorf("countersign %v: %v\n%s", args, err, out)
	}
}

func (c *cluster) eachStore(do func(store string) error) {
	for _, n := range c.nodes {
		if err := do(filepath.Join(n.Dir, "store")); err != nil {
			c.t.Error(err)
		}
	}
}

func TestARestoredStoreRepeatsNoEffect(t *testing.T) {
	t.Parallel()
	t.Run("from a backup", func(t *testing.T) {
		t.Parallel()
		loseAndRecover(t, func(c *cluster) { c.upkeep("backup", c.layout.Path("backup")) }, func(c *cluster) {
			c.startNodes()
			c.upkeep("restore", c.layout.Path("backup"))
		})
	})
	if !*full {
		return // A cluster waits 25 s before it believes that its log has shrunk.
	}
	// Nobody tells Countersign of this one. Only the checkpoint shows it.
	t.Run("from disk images", func(t *testing.T) {
		t.Parallel()
		loseAndRecover(t, func(c *cluster) {
			c.endNodes(syscall.SIGKILL)
			c.eachStore(func(store string) error { return os.CopyFS(store+".image", os.DirFS(store)) })
			c.startNodes()
		}, func(c *cluster) {
			c.eachStore(func(store string) error { return os.Rename(store+".image", store) })
			c.startNodes()
		})
	})
}

func loseAndRecover(t *testing.T, save, restore func(*cluster)) {
	c, plain := newCluster(t, 1, 2, 1), cells("")[0]
	finished := c.newJob("finished", plain, allowed, obliging)
	approved := c.newJob("approved", guarded, allowed, obliging)
	pending := c.newJob("pending", plain, reviewed, obliging)
	edited := c.newJob("edited", plain, reviewed, obliging)
	unverifiable := c.newJob("unverifiable", kind{verifier: "unknown"}, reviewed, obliging)
	untouched := c.newJob("untouched", plain, reviewed, obliging)
	later, fresh := c.newJob("later", plain, allowed, obliging), c.newJob("fresh", plain, allowed, obliging)
	lift := c.pause()
	for _, j := range []*job{finished, approved, pending, edited, unverifiable, untouched} {
		j.propose()
	}
	finished.await("is verified", finished.rested)
	save(c)

	// All of this happens at the target, and is then lost from the log.
	lift()
	later.propose()
	pending.approve(1)
	unverifiable.approve(1)
	edited.edit()
	edited.approve(2)
	for _, j := range []*job{approved, later, pending, unverifiable, edited} {
		j.await("has an outcome", reported)
	}
	c.endPools(syscall.SIGTERM)
	c.endNodes(syscall.SIGKILL)
	c.eachStore(os.RemoveAll)
	restore(c)
	c.startPools()

	// Everyone does again what they did before, and the operator releases everything.
	lift()
	later.propose()
	for _, j := range []*job{pending, edited, unverifiable, untouched} {
		j.approve(1)
	}
	fresh.propose()
	if report, _ := demand(c, "ops", api.RecoveryStatus, api.RecoveryRequest{}); !report.Recovery.Active() || len(c.target.record()) != 6 {
		t.Errorf("before the operator has confirmed: %+v, and %d calls, want 6", report.Recovery, len(c.target.record()))
	}
	demand(c, "ops", api.RecoveryConfirm, struct{}{})
	for _, j := range []*job{approved, pending, edited, unverifiable, untouched} {
		demand(c, "ops", api.RecoveryRelease, api.ReleaseRequest{ReasonRequest: api.ReasonRequest{Ref: j.ref}})
	}
	for _, j := range []*job{finished, approved, pending, untouched, later, fresh} {
		j.await("is completed", func(op api.Operation) bool { return op.Status == events.StatusCompleted })
	}
	edited.await("is blocked", func(op api.Operation) bool { return op.Blocked.Cause == events.CauseAlreadyHappened })
	c.until("the operation that cannot be checked is left to a person", func() bool {
		report, _ := demand(c, "ops", api.RecoveryStatus, api.RecoveryRequest{})
		return len(report.Held) == 1 && report.Held[0].ID == unverifiable.ID && report.Held[0].Check.Answer == events.Unknown
	})
	calls := map[string]int{}
	for _, r := range c.target.record() {
		calls[r.Key]++
	}
	for _, j := range []*job{finished, approved, pending, edited, unverifiable, untouched, later, fresh} {
		if n := calls[j.key(1)] + calls[j.key(2)]; n != 1 {
			t.Errorf("%s reached the target %d times", j.ID, n)
		}
	}
}
