package store

import (
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestTheCacheIsBoundedKeepsWhatIsUsedAndNeverGoesBack(t *testing.T) {
	const limit, largest = 100, 20
	rapid.Check(t, func(t *rapid.T) {
		c, last := newCache[uint64](limit), map[string]uint64{}
		key := func() string { return strconv.Itoa(rapid.IntRange(0, 15).Draw(t, "key")) }
		c.put("hot", new(uint64), 1, 0)
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				k, seq := key(), rapid.Uint64Range(1, 9).Draw(t, "seq")
				if c.get(k) == nil {
					delete(last, k)
				}
				c.put(k, &seq, rapid.IntRange(1, largest).Draw(t, "size"), seq)
				last[k] = max(last[k], seq)
				if got := c.get(k); got == nil || *got != last[k] {
					t.Fatalf("key %s does not hold sequence %d", k, last[k])
				}
			},
			"remove": func(t *rapid.T) {
				k := key()
				if c.remove(k); c.get(k) != nil {
					t.Fatalf("key %s is still there", k)
				}
			},
			"": func(t *rapid.T) {
				held := 0
				for _, half := range []map[string]cached[uint64]{c.young, c.old} {
					for _, entry := range half {
						held += entry.size
					}
				}
				if held > limit || c.get("hot") == nil {
					t.Fatalf("the cache holds %d bytes, or has lost the value in constant use", held)
				}
			},
		})
	})
}
