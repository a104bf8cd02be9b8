package projections

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/events"
)

// Write sets a key, or deletes it if Value is nil.
type Write struct {
	Key   string
	Value []byte
}

// Batch folds consecutive changes into the fewest writes: an operation that
// starts and finishes within one batch never touches the open shelf.
type Batch struct {
	changes map[events.Address]*Change
	size    int
}

// Add folds in the next change if the writes then still number at most limit.
// An empty batch takes any change.
func (b *Batch) Add(c Change, limit int) bool {
	earlier := b.changes[c.Address]
	if earlier != nil {
		c.Refs = append(slices.Clip(earlier.Refs), c.Refs...)
		if c.From != ShelfUnknown {
			c.From = earlier.From
		}
	}
	size := b.size - earlier.writes() + c.writes()
	if size > limit && b.size > 0 {
		return false
	}
	if b.changes == nil {
		b.changes = map[events.Address]*Change{}
	}
	if earlier == nil {
		earlier = new(Change)
		b.changes[c.Address] = earlier
	}
	*earlier, b.size = c, size
	return true
}

func (c *Change) writes() int {
	if c == nil {
		return 0
	}
	return 1 + len(c.Refs) + len(c.vacated())
}

// vacated lists the shelves on which an older row of the operation may lie.
func (c *Change) vacated() []string {
	shelves := []string{c.From}
	if c.From == ShelfUnknown {
		shelves = []string{events.ShelfOpen}
		for _, status := range FinalStatuses() {
			shelves = append(shelves, string(status))
		}
	}
	return slices.DeleteFunc(shelves, func(shelf string) bool { return shelf == "" || shelf == c.Standing.Shelf() })
}

// Writes returns the batch in log order, which is then the order of finished lists.
func (b *Batch) Writes() ([]Write, error) {
	writes := make([]Write, 0, b.size)
	bySeq := func(x, y *Change) int { return cmp.Compare(x.Seq, y.Seq) }
	for _, c := range slices.SortedFunc(maps.Values(b.changes), bySeq) {
		for _, shelf := range c.vacated() {
			writes = append(writes, Write{Key: rowKey(c.Address, shelf)})
		}
		for _, ref := range c.Refs {
			writes = append(writes, Write{Key: refKey(c.Address.Project, ref, c.Address.Handle), Value: []byte{}})
		}
		value, err := json.Marshal(&rowValue{c.Seq, c.Standing})
		if err != nil {
			return nil, err
		}
		writes = append(writes, Write{Key: rowKey(c.Address, c.Standing.Shelf()), Value: value})
	}
	return writes, nil
}
