package store

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cache keeps the most recently used values within a number of bytes.
type cache[K comparable, V any] struct {
	mu          sync.Mutex
	lru         *simplelru.LRU[K, cached[V]]
	used, limit int
}

type cached[V any] struct {
	value V
	size  int
	seq   uint64
}

func newCache[K comparable, V any](limit int) *cache[K, V] {
	c := &cache[K, V]{limit: limit}
	// The only error is for a length that is not positive.
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ K, gone cached[V]) { c.used -= gone.size })
	return c
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hit, ok := c.lru.Get(key)
	return hit.value, ok
}

// put keeps a value unless one from a later sequence is there.
func (c *cache[K, V]) put(key K, value V, size int, seq uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, _ := c.lru.Peek(key)
	if old.seq > seq {
		return
	}
	c.used += size - old.size
	c.lru.Add(key, cached[V]{value, size, seq})
	for c.used > c.limit {
		c.lru.RemoveOldest()
	}
}

func (c *cache[K, V]) remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Remove(key)
}
