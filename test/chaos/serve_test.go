//go:build unix && !race

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"countersign.example/countersign/internal/freeport"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/private"
)

// newServe is a cluster of one process, which holds every role and the server.
func newServe(t *testing.T) *cluster {
	c, address := newSite(t), freeport.Pick().String()
	c.callerURL = "nats://" + address
	config := fmt.Sprintf("listen: {nats: %q, http: \"127.0.0.1:0\"}\n%s", address, configFor(c.target.URL))
	if err := private.WriteFile(c.layout.Config(), []byte(config)); err != nil {
		t.Fatal(err)
	}
	serve := c.layout.Pool(bin, keys.Service, "serve")
	serve.Path, serve.Args = filepath.Join(bin, "countersign"), append([]string{"serve"}, serve.Args...)
	c.pools[keys.Service] = []*member{{Process: serve, pool: keys.Service}}
	if c.startPools(); t.Failed() {
		t.FailNow()
	}
	return c
}

// visit has a copy of a pool join for a while, so that serve is no longer its server's only writer.
func (n *nemesis) visit(pool keys.Name, during func(*rand.Rand) bool) func(*rand.Rand) bool {
	return func(r *rand.Rand) bool {
		// It runs on serve's data folder, which holds every key.
		visitor := n.layout.Pool(bin, keys.Service, "visiting-"+string(pool), "--nats", n.callerURL, "--http", "127.0.0.1:0")
		visitor.Path = filepath.Join(bin, string(pool))
		n.start(visitor)
		defer n.end(visitor, pick(r, syscall.SIGTERM, syscall.SIGKILL))
		return during(r)
	}
}

// The load is heavy enough for appends to go in batches, so this does not run beside the other tests.
func TestServeUnderLoad(t *testing.T) {
	n := newNemesis(newServe(t))
	stay := func(r *rand.Rand) bool {
		n.hold(r, 200*time.Millisecond, time.Second)
		return true
	}
	deck := []fault{
		{"serve: killed", n.onCopy(keys.Service, n.killNow)},
		{"serve: frozen", n.onCopy(keys.Service, n.freezeCopy)},
		{"serve: restarted", n.rollCopies(keys.Service)},
		{"a second effect-worker comes and goes", n.visit(keys.Worker, stay)},
		{"approver revoked beside a second review-service", n.visit(keys.Service, n.revokeApprover)},
	}
	n.lane(1, size(500*time.Millisecond, 1500*time.Millisecond), deck)
	n.play(size(500, 15_000), size(len(deck), 30), size(80, 250))
}
