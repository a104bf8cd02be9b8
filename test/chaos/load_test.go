//go:build unix && !race

package chaos_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/test/chaos/check"
)

// scripts are what callers do with an operation that needs review. Most of them race.
var scripts = []func(j *job){
	func(j *job) { j.approve(1) },
	func(j *job) {
		together(j.by("ann", api.Approve), j.by("bob", api.Approve), j.by("cat", api.Approve), j.read)
	},
	func(j *job) {
		together(j.by("ann", api.Claim), j.by("bob", api.Claim), j.by("cat", api.Claim), j.read)
		j.approve(1)
	},
	func(j *job) { j.raceLastVote(j.by("agent", api.Cancel)) },
	func(j *job) { j.raceLastVote(j.by("cat", api.Reject)) },
	func(j *job) {
		var edited api.Operation
		if j.raceLastVote(func() { edited = j.edit() }); edited.Version == 2 {
			j.approve(2)
		}
	},
}

func (j *job) by(name string, verb api.Verb[api.ActRequest, api.Operation]) func() {
	return func() { j.act(name, verb, 1) }
}

func (j *job) read() { j.get() }

func (j *job) raceLastVote(rival func()) {
	j.act("ann", api.Approve, 1)
	together(j.by("bob", api.Approve), rival, j.read)
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

// draw makes up the next operation and what its callers do.
func (c *cluster) draw(r *rand.Rand, number int) func() {
	k, mood := pick(r, cells("")[:2]...), pick(r, obliging, obliging, slow)
	if r.IntN(20) == 0 {
		k = pick(r, cells("")[2:]...)
	}
	if r.IntN(10) == 0 {
		k.use = "caller"
	}
	if r.IntN(30) == 0 {
		mood = pick(r, refusing, hiding, dropping)
	}
	j, script := c.newJob(fmt.Sprintf("load/%d", number), k, pick(r, allowed, reviewed), mood).judged(), pick(r, scripts...)
	return func() {
		if together(j.propose, j.read); j.Quorum > 0 {
			script(j)
		}
		if k.use == "caller" {
			together(j.do, j.do)
		}
		j.get()
	}
}

func TestThreeReplicasUnderLoad(t *testing.T) {
	t.Parallel()
	skewedBin()
	n := newNemesis(newCluster(t, 2, 2, 2))
	n.strikeCluster()
	n.play(size(200, 10_000), size(10, 200), size(25, 45))
}

// play starts operations until there have been enough of them and of the faults, and then judges the run.
func (n *nemesis) play(operations, faults, perSecond int) {
	c, t := n.cluster, n.t
	var callers sync.WaitGroup
	r, inFlight := rand.New(rand.NewPCG(*seed, 0)), make(chan struct{}, 500)
	pace := time.NewTicker(time.Second / time.Duration(perSecond))
	defer pace.Stop()
	for number := 0; !t.Failed() && (number < operations || !n.hasDone(faults)); number++ {
		play := c.draw(r, number)
		<-pace.C
		inFlight <- struct{}{}
		callers.Go(func() {
			play()
			<-inFlight
		})
	}
	n.stop()
	calm := c.now()
	callers.Wait()
	verdict := c.judge()
	t.Logf("seed %d: %s of faults, then %s to converge and be checked\n%s", *seed,
		calm.Round(time.Second), (c.now() - calm).Round(time.Second), c.report(verdict, n.counts))
}

func (c *cluster) report(verdict check.Verdict, faults map[string]int) string {
	statuses, doubts, violations, commands, unanswered := map[string]int{}, map[string]int{}, map[check.Rule]int{}, 0, 0
	for _, j := range c.jobs {
		statuses[j.Final.Status]++
		switch {
		case !j.Listed:
		case !j.kind.truthful():
			doubts["the verifier always says "+j.kind.verifier]++
		case j.kind.dedupes && j.mood == refusing:
			doubts["absent; idempotent, and every resend was refused"]++
		case j.kind.dedupes:
			doubts["absent; idempotent, but its caller had gone"]++
		case j.mood == dropping:
			doubts["absent; a plain target answered 503"]++
		default:
			doubts["absent; a plain target, and a fault before the call"]++
		}
		for _, command := range j.Commands {
			if command.Code == check.Unanswered {
				unanswered++
			} else {
				commands++
			}
		}
	}
	var out strings.Builder
	line := func(n int, what string) { fmt.Fprintf(&out, "%7d %s\n", n, what) }
	table := func(what string, counts map[string]int) {
		line(sum(counts), what)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			line(counts[name], "  "+name)
		}
	}
	table("operations", statuses)
	table("faults", faults)
	table("needed a person", doubts)
	line(verdict.Effects, "effects at the target")
	line(commands, fmt.Sprintf("commands, of which %d had to be sent again", unanswered))
	line(verdict.StaleReads, "operations with a stale answer from a cut-off server")
	for _, v := range verdict.Violations {
		violations[v.Rule]++
	}
	for _, rule := range check.Rules() {
		line(violations[rule], string(rule))
	}
	return out.String()
}

func sum(counts map[string]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}
