package store

import "sync"

// cache keeps recently used values within a number of bytes. When the young half
// is full the old half goes, all at once, which costs far less than an exact order of use.
type cache[V any] struct {
	mu          sync.Mutex
	young, old  map[string]cached[V]
	used, limit int
}

type cached[V any] struct {
	value *V
	size  int
	seq   uint64
}

func newCache[V any](limit int) *cache[V] {
	return &cache[V]{limit: limit, young: map[string]cached[V]{}, old: map[string]cached[V]{}}
}

// get returns a value that is shared and only for reading, or nil.
func (c *cache[V]) get(key string) *V {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.recall(key).value
}

// put keeps a value unless one from a later sequence is there.
func (c *cache[V]) put(key string, value *V, size int, seq uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.recall(key); known.seq <= seq {
		c.used -= known.size
		c.add(key, cached[V]{value, size, seq})
	}
}

func (c *cache[V]) remove(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used -= c.young[key].size
	delete(c.young, key)
	delete(c.old, key)
}

// recall leaves what it finds in the young half.
func (c *cache[V]) recall(key string) cached[V] {
	hit, ok := c.young[key]
	if !ok {
		if hit, ok = c.old[key]; ok {
			delete(c.old, key)
			c.add(key, hit)
		}
	}
	return hit
}

func (c *cache[V]) add(key string, entry cached[V]) {
	if c.used+entry.size > c.limit/2 {
		delete(c.young, key)
		clear(c.old)
		c.young, c.old, c.used = c.old, c.young, 0
	}
	c.young[key] = entry
	c.used += entry.size
}
