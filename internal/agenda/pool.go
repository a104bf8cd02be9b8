package agenda

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/internal/store"
)

const (
	poolRoot   = "countersign.pool."
	beatPeriod = 400 * time.Millisecond
	// beatTimeout is how long the work of a killed copy waits for the others.
	beatTimeout = 1500 * time.Millisecond
	leaving     = " leaving"
)

// Pool divides work among the running copies of one role. The copies need not
// agree: work that two of them take is settled by its compare-and-swap, and a
// copy that hears nobody takes everything.
type Pool struct {
	store   *store.Store
	subject string
	id      string
	// peers are the hashed IDs of the other copies.
	peers atomic.Pointer[[]uint64]

	mu       sync.Mutex
	heard    map[string]time.Time
	onChange []func()
}

// NewPool returns this process's place in a role's pool.
func NewPool(s *store.Store, role string) *Pool {
	p := &Pool{store: s, subject: poolRoot + role, id: rand.Text()[:12], heard: map[string]time.Time{}}
	p.peers.Store(new([]uint64))
	return p
}

// ID names this copy.
func (p *Pool) ID() string { return p.id }

// Size is the number of copies that this one knows of, itself included.
func (p *Pool) Size() int { return len(*p.peers.Load()) + 1 }

// Owns reports whether the work with this key falls to this copy. When a copy
// comes or goes, only its own share moves.
func (p *Pool) Owns(key string) bool {
	peers := *p.peers.Load()
	if len(peers) == 0 {
		return true
	}
	mine := score(xxhash.Sum64String(p.id), key)
	return !slices.ContainsFunc(peers, func(peer uint64) bool { return score(peer, key) > mine })
}

func score(member uint64, key string) uint64 {
	var d xxhash.Digest
	d.ResetWithSeed(member)
	_, _ = d.WriteString(key)
	return d.Sum64()
}

// Run exchanges heartbeats until ctx ends, and then hands this copy's share to the others.
func (p *Pool) Run(ctx context.Context) error {
	conn := p.store.Options().Conn
	sub, err := conn.Subscribe(p.subject, func(m *nats.Msg) { p.hear(string(m.Data)) })
	if err != nil {
		return fmt.Errorf("join %s: %w", p.subject, err)
	}
	defer func() { _ = sub.Unsubscribe() }()
	ticker := time.NewTicker(beatPeriod)
	defer ticker.Stop()
	for joined := false; ; {
		// A copy that is still reading its index could not do the share that it would claim.
		if joined = joined || p.store.Ready(); joined && conn.IsConnected() {
			_ = conn.Publish(p.subject, []byte(p.id)) // A lost beat only makes two copies try the same work.
		}
		p.update(func() {
			maps.DeleteFunc(p.heard, func(_ string, at time.Time) bool { return time.Since(at) > beatTimeout })
		})
		select {
		case <-ticker.C:
		case <-ctx.Done():
			_ = conn.Publish(p.subject, []byte(p.id+leaving))
			return nil
		}
	}
}

func (p *Pool) hear(beat string) {
	id, left := strings.CutSuffix(beat, leaving)
	p.update(func() {
		if left {
			delete(p.heard, id)
		} else if id != p.id {
			p.heard[id] = time.Now()
		}
	})
}

// update applies a change that only adds or only removes copies.
func (p *Pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(); len(p.heard) == len(*p.peers.Load()) {
		return
	}
	var peers []uint64
	for id := range p.heard {
		peers = append(peers, xxhash.Sum64String(id))
	}
	p.peers.Store(&peers)
	for _, notify := range p.onChange {
		notify()
	}
}

func (p *Pool) notify(onChange func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onChange = append(p.onChange, onChange)
}
