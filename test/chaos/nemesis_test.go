//go:build unix && !race

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"countersign.example/countersign/api"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/localcluster"
	"countersign.example/countersign/test/chaos/check"
)

// fault breaks something, mends it, and reports whether it really struck.
type fault struct {
	name   string
	strike func(r *rand.Rand) bool
}

// nemesis runs lanes of faults side by side. Each lane has processes of its own,
// and the servers' lane takes out one server at a time.
type nemesis struct {
	*cluster
	ctx   context.Context
	stop  func()
	lanes sync.WaitGroup

	tally  sync.Mutex
	counts map[string]int
	// names are the faults that must each strike before the run ends.
	names []string
}

func newNemesis(c *cluster) *nemesis {
	ctx, cancel := context.WithCancel(context.Background())
	n := &nemesis{cluster: c, ctx: ctx, counts: map[string]int{}}
	n.stop = func() {
		cancel()
		n.lanes.Wait()
	}
	return n
}

// strikeCluster starts the lanes for three servers and separate pools.
func (n *nemesis) strikeCluster() {
	const rest = 200 * time.Millisecond
	servers := []fault{
		{"server: leader killed", n.killLeader}, {"server: leader partitioned", n.partition(0)},
		{"server: follower partitioned", n.partition(1)}, {"server: leader frozen", n.freezeLeader},
		{"server: rolling restart", n.rollServers}, {"server: all three killed", n.killServers},
	}
	n.lane(1, size(time.Second, 18*time.Second), size(servers[:1], servers))
	n.lane(2, rest, append(n.poolFaults(keys.Worker), n.killsAt(keys.Worker, "intent", "outcome")...))
	n.lane(3, rest, append(n.poolFaults(keys.Service), n.killsAt(keys.Service, "proposed", "approved")...))
	n.lane(4, rest, append(n.poolFaults(keys.Reconciler),
		fault{"review-projector: killed", n.onCopy(keys.Projector, n.killNow)}, fault{"approver revoked before dispatch", n.revokeApprover}))
}

// lane deals its faults from a shuffled deck, so that each comes up.
func (n *nemesis) lane(number uint64, rest time.Duration, deck []fault) {
	for _, f := range deck {
		if *full || strings.HasPrefix(f.name, "server") {
			n.names = append(n.names, f.name)
		}
	}
	r := rand.New(rand.NewPCG(*seed, number))
	n.lanes.Go(func() {
		for {
			for _, i := range r.Perm(len(deck)) {
				if !n.hold(r, rest/2, rest*3/2) || n.t.Failed() {
					return
				}
				if began := n.now(); deck[i].strike(r) {
					n.tally.Lock()
					n.counts[deck[i].name]++
					n.tally.Unlock()
					n.journal(began, deck[i].name)
				}
				if strings.HasPrefix(deck[i].name, "server") {
					if n.leader(); !*full {
						return // The short run has time for one election.
					}
				}
			}
		}
	})
}

func (n *nemesis) journal(began time.Duration, name string) {
	if *trace {
		n.t.Logf("%s to %s: %s", n.started.Add(began).Format("15:04:05.000"), time.Now().Format("15:04:05.000"), name)
	}
}

func (n *nemesis) hasDone(faults int) bool {
	n.tally.Lock()
	defer n.tally.Unlock()
	for _, name := range n.names {
		if n.counts[name] == 0 {
			return false
		}
	}
	return sum(n.counts) >= faults
}

// hold lets a fault last, unless the run ends first.
func (n *nemesis) hold(r *rand.Rand, least, most time.Duration) bool {
	select {
	case <-time.After(least + time.Duration(r.Int64N(int64(most-least)))):
	case <-n.ctx.Done():
	}
	return n.ctx.Err() == nil
}

func (n *nemesis) poolFaults(pool keys.Name) []fault {
	name := string(pool) + ": "
	return []fault{
		{name + "killed", n.onCopy(pool, n.killNow)},
		{name + "frozen", n.onCopy(pool, n.freezeCopy)},
		{name + "clock skewed", n.onCopy(pool, n.skew)},
		{name + "acknowledgements lost", n.onCopy(pool, n.loseAcks)},
		{name + "rolling restart", n.rollCopies(pool)},
	}
}

func (n *nemesis) rollCopies(pool keys.Name) func(*rand.Rand) bool {
	return func(*rand.Rand) bool {
		for _, m := range n.pools[pool] {
			n.end(m.Process, syscall.SIGTERM)
			n.start(m.Process)
		}
		return true
	}
}

func (n *nemesis) onCopy(pool keys.Name, strike func(*rand.Rand, *member) bool) func(*rand.Rand) bool {
	return func(r *rand.Rand) bool {
		m := pick(r, n.pools[pool]...)
		defer n.recovered(m)
		return strike(r, m)
	}
}

func (n *nemesis) killNow(_ *rand.Rand, m *member) bool {
	n.kill(m)
	return true
}

// lieInWait arms a trap on one process for a while, and reports whether it sprang.
func (n *nemesis) lieInWait(m *member, event string, t *trap) bool {
	times := t.left
	t.match = func(from *member, f frame) bool { return from == m && f.appends(event) }
	disarm := n.traps.arm(t)
	for end := time.Now().Add(3 * time.Second); n.traps.sprung(t) < times && time.Now().Before(end) && n.ctx.Err() == nil; {
		time.Sleep(10 * time.Millisecond)
	}
	return disarm() > 0
}

func (n *nemesis) killsAt(pool keys.Name, events ...string) (faults []fault) {
	for _, event := range events {
		for _, side := range sides {
			faults = append(faults, fault{fmt.Sprintf("%s: killed %s %s", pool, side, event), n.onCopy(pool, func(_ *rand.Rand, m *member) bool {
				return n.lieInWait(m, event, &trap{left: 1, stored: side == after, spring: n.kill})
			})})
		}
	}
	return faults
}

func (n *nemesis) loseAcks(r *rand.Rand, m *member) bool {
	return n.lieInWait(m, "", &trap{left: 1 + r.IntN(3), stored: true, spring: func(*member) bool { return false }})
}

func (c *cluster) freeze(p *localcluster.Process) (thaw func()) {
	signal := func(s syscall.Signal) {
		if err := p.Signal(s); err != nil {
			c.t.Errorf("%s: %v", p.Name, err)
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

// freezeCopy often outlasts a lease, which is five seconds.
func (n *nemesis) freezeCopy(r *rand.Rand, m *member) bool {
	defer n.freeze(m.Process)()
	n.hold(r, time.Second, size(2*time.Second, 9*time.Second))
	return true
}

// skew leaves the copy with a clock that is off by up to twice the lease, until its next skew.
func (n *nemesis) skew(r *rand.Rand, m *member) bool {
	most := size(2*time.Second, 10*time.Second)
	n.end(m.Process, syscall.SIGTERM)
	m.Path, m.Env = filepath.Join(skewedBin(), string(m.pool)), skewBy(time.Duration(r.Int64N(int64(2*most)))-most)
	n.start(m.Process)
	return true
}

func (n *nemesis) killLeader(r *rand.Rand) bool {
	leader := n.leader()
	n.end(leader.Process, syscall.SIGKILL)
	n.hold(r, 0, size(time.Second, 6*time.Second))
	n.start(leader.Process)
	return true
}

func (n *nemesis) killServers(*rand.Rand) bool {
	n.leader()
	n.endNodes(syscall.SIGKILL)
	n.startNodes()
	return true
}

func (n *nemesis) rollServers(*rand.Rand) bool {
	for _, server := range n.nodes {
		n.leader()
		n.end(server.Process, syscall.SIGTERM)
		n.start(server.Process)
	}
	return true
}

// partition cuts the leader, or the server so many places after it, from the others. Its clients stay with it.
func (n *nemesis) partition(places int) func(*rand.Rand) bool {
	return func(r *rand.Rand) bool {
		leader := n.leader()
		for i, server := range n.nodes {
			if server == leader {
				victim := n.nodes[(i+places)%len(n.nodes)]
				victim.cut.Lock()
				n.outage(r, victim.cut.Unlock)
			}
		}
		return true
	}
}

func (n *nemesis) freezeLeader(r *rand.Rand) bool {
	n.outage(r, n.freeze(n.leader().Process))
	return true
}

// outage lasts long enough for an election, and is noted as a time in which there may be two leaders.
func (n *nemesis) outage(r *rand.Rand, mend func()) {
	cut := check.Span{From: n.now()}
	n.hold(r, 5*time.Second, 14*time.Second)
	mend()
	n.leader()
	cut.To = n.now()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.run.Cuts = append(n.run.Cuts, cut)
}

// revokeApprover leaves approved work to the workers after one of its voters is gone.
// The reconcilers are frozen meanwhile, or they would block it before a worker looked.
func (n *nemesis) revokeApprover(r *rand.Rand) bool {
	name := fmt.Sprintf("temp%d", r.Uint32())
	n.hire(name)
	lift := n.pause()
	var jobs []*job
	for i := range 3 {
		j := n.newJob(fmt.Sprintf("revoked/%s/%d", name, i), guarded, reviewed, obliging).judged()
		j.propose()
		j.act(name, api.Approve, 1)
		j.act("ann", api.Approve, 1)
		jobs = append(jobs, j)
	}
	for _, m := range n.pools[keys.Reconciler] {
		defer n.freeze(m.Process)()
	}
	n.revoke(name)
	lift()
	for _, j := range jobs {
		j.await("is taken up by a worker", func(op api.Operation) bool { return op.Status != "approved" })
	}
	return true
}
