//go:build unix && !race

package chaos_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/freeport"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/localcluster"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/test/chaos/check"
)

var scope = events.Scope{Tenant: "acme", Project: "billing"}

type node struct {
	*localcluster.Process
	client, route string
	// cut is held while the node is partitioned from the others.
	cut sync.RWMutex
}

// member is one copy of a pool, or one run of the CLI.
type member struct {
	*localcluster.Process
	pool keys.Name
	// restarting is held from a kill until the process has been started again.
	restarting sync.Mutex
}

// cluster is three servers, the pools, a target and the evidence so far.
type cluster struct {
	t       *testing.T
	started time.Time
	layout  localcluster.Layout
	keys    *keys.Set
	admin   *nats.Conn
	nodes   []*node
	pools   map[keys.Name][]*member
	traps   traps
	target  *target
	// callerURL and callerOptions are how callers connect.
	callerURL     string
	callerOptions []nats.Option
	// answerWithin is how long a caller waits before it sends a command again.
	answerWithin time.Duration

	mu      sync.Mutex
	clients map[string]*client.Client
	jobs    []*job
	run     check.Run
}

// newSite has a target and a folder, and no process yet.
func newSite(t *testing.T) *cluster {
	c := &cluster{
		t: t, started: time.Now(), layout: localcluster.Layout(must(os.MkdirTemp("", "countersign-cluster-"))),
		pools: map[keys.Name][]*member{}, clients: map[string]*client.Client{}, answerWithin: 2 * time.Second,
		run: check.Run{Scope: scope.String(), Revoked: map[string]time.Duration{}, Paused: map[string][]check.Span{}},
	}
	t.Cleanup(c.stop)
	c.target = newTarget(c)
	return c
}

// newCluster starts the servers and the given number of copies of each pool.
func newCluster(t *testing.T, services, workers, reconcilers int, nodeEnv ...string) *cluster {
	c := newSite(t)
	for range localcluster.Nodes {
		c.nodes = append(c.nodes, &node{client: freeport.Pick().String(), route: freeport.Pick().String()})
	}
	if err := c.layout.Prepare(configFor(c.target.URL), []string{c.url()}); err != nil {
		t.Fatal(err)
	}
	c.callerURL, c.callerOptions = c.url(), []nats.Option{nats.RootCAs(c.layout.CA())}
	c.keys = must(keys.Load(keys.Folder(c.layout.Master()), keys.All()...))
	// Servers tell each other of their peers. A route made that way would go round a partition.
	deadEnd := c.deadEnd()
	for i, n := range c.nodes {
		n.Process = c.layout.Node(bin, localcluster.Nodes[i], localcluster.Addresses{
			Client: n.client, Route: n.route, Advertise: deadEnd,
			Peers: []string{c.route(n, c.nodes[(i+1)%3]), c.route(n, c.nodes[(i+2)%3])},
		})
		n.Env = append(n.Env, nodeEnv...)
	}
	c.startNodes()
	for pool, copies := range map[keys.Name]int{keys.Service: services, keys.Projector: 1, keys.Worker: workers, keys.Reconciler: reconcilers} {
		for i := range copies {
			m := &member{pool: pool}
			m.Process = c.layout.Pool(bin, pool, fmt.Sprintf("%s-%d", pool, i+1), "--nats", c.tapped(m), "--http", "127.0.0.1:0")
			c.pools[pool] = append(c.pools[pool], m)
		}
	}
	c.startPools()
	if t.Failed() {
		t.FailNow()
	}
	c.admin = must(broker.Dialer{URL: c.url(), CAFile: c.layout.CA(), Keys: c.keys, Log: slog.New(slog.DiscardHandler)}.Connect(keys.Admin))
	return c
}

func (c *cluster) members() (all []*member) {
	for _, pool := range localcluster.Pools {
		all = append(all, c.pools[pool]...)
	}
	return all
}

func (c *cluster) startNodes() {
	for _, n := range c.nodes {
		c.start(n.Process)
	}
}

func (c *cluster) endNodes(signal syscall.Signal) {
	for _, n := range c.nodes {
		c.end(n.Process, signal)
	}
}

func (c *cluster) endPools(signal syscall.Signal) {
	c.recovered(c.members()...)
	for _, m := range c.members() {
		c.end(m.Process, signal)
	}
}

// startPools starts them all at once, as a machine that boots would.
func (c *cluster) startPools() {
	var starts []func()
	for _, m := range c.members() {
		starts = append(starts, func() { c.start(m.Process) })
	}
	together(starts...)
}

func (c *cluster) urls(of func(*node) string) string {
	var urls []string
	for _, n := range c.nodes {
		urls = append(urls, of(n))
	}
	return strings.Join(urls, ",")
}

func (c *cluster) url() string { return c.urls(func(n *node) string { return "tls://" + n.client }) }

func (c *cluster) tapped(m *member) string {
	return c.urls(func(n *node) string { return c.tap(m, n) })
}

func (c *cluster) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(c.layout.CA())))
	return &tls.Config{RootCAs: roots, ServerName: "localhost"}
}

func (c *cluster) now() time.Duration { return time.Since(c.started) }

var noServer = regexp.MustCompile(`cannot reach the NATS server|no NATS server with JetStream says`)

// start fails the test if the process gives up. The exception is a pool that finds no
// server to talk to: it says so and exits, and is started again as a supervisor would.
func (c *cluster) start(p *localcluster.Process) {
	for again := true; again; {
		if err := p.Start(); err != nil {
			c.t.Error(err)
			return
		}
		again = c.until(p.Name+" is ready", func() bool { return p.Ready() || !p.Running() }) && !p.Running()
		if again && !noServer.MatchString(p.Output()) {
			c.t.Errorf("%s did not start:\n%s", p.Name, p.Output())
			return
		}
	}
}

// end fails the test if the process has already ended by itself, or does not stop cleanly when asked to.
func (c *cluster) end(p *localcluster.Process, signal syscall.Signal) {
	if !p.Running() {
		c.t.Errorf("%s ended by itself:\n%s", p.Name, p.Output())
	} else if err := p.Stop(signal); err != nil && signal != syscall.SIGKILL {
		c.t.Errorf("%s did not stop cleanly: %v\n%s", p.Name, err, p.Output())
	}
}

// kill returns when the process is dead, and has it started again.
func (c *cluster) kill(m *member) (deliver bool) {
	m.restarting.Lock()
	c.end(m.Process, syscall.SIGKILL)
	go func() {
		defer m.restarting.Unlock()
		c.start(m.Process)
	}()
	return false
}

// recovered waits until every killed copy is at work again.
func (c *cluster) recovered(members ...*member) {
	for _, m := range members {
		m.restarting.Lock()
		m.restarting.Unlock() //nolint:staticcheck // It only waits for the restart.
	}
}

func (c *cluster) log() stream.Stream {
	return stream.Stream{Conn: c.admin, Name: eventlog.StreamPrefix + scope.Tenant}
}

// leader waits until the log has a leader and two followers that are up to date.
func (c *cluster) leader() *node {
	at := 0
	c.until("the log has three current replicas", func() bool {
		info, err := c.log().Info(context.Background())
		if err != nil || info.Cluster == nil || info.Cluster.Leader == "" || len(info.Cluster.Replicas) != 2 {
			return false
		}
		at = slices.Index(localcluster.Nodes, info.Cluster.Leader)
		_, err = eventlog.Tenants(context.Background(), c.admin) // This takes the cluster's own leader.
		return err == nil && info.Cluster.Replicas[0].Current && info.Cluster.Replicas[1].Current
	})
	return c.nodes[at]
}

func (c *cluster) stop() {
	for _, caller := range c.clients {
		caller.Close()
	}
	c.admin.Close()
	c.endPools(syscall.SIGKILL)
	c.endNodes(syscall.SIGKILL)
	for _, m := range c.members() {
		if log, _ := os.ReadFile(m.Log); strings.Contains(string(log), "ermissions") {
			c.t.Errorf("%s needs a permission that it lacks", m.Name)
		}
	}
	if c.t.Failed() {
		c.t.Logf("seed %d; the logs and stores are kept in %s", *seed, c.layout)
		return
	}
	_ = os.RemoveAll(string(c.layout))
}
