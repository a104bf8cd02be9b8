package policy

import (
	"cmp"
	"fmt"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
)

func (l Lifecycle) validate() error {
	switch {
	case l.Erase != "" && l.Erase != Tombstone && l.Erase != Purge:
		return invalid.At(fmt.Errorf("erase is tombstone or purge, not %q", l.Erase), "erase")
	case l.MaxRetention != 0 && l.DefaultRetention > l.MaxRetention:
		return invalid.At(fmt.Errorf("default_retention is longer than max_retention (%s)", l.MaxRetention), "default_retention")
	}
	return nil
}

// retention is how long a new operation of the tier is kept; zero pins nothing.
func (l Lifecycle) retention(t Tier) events.Duration {
	retention := cmp.Or(t.Retention, l.DefaultRetention, l.MaxRetention)
	if l.MaxRetention != 0 {
		return min(retention, l.MaxRetention)
	}
	return retention
}

// Deadline is the earlier of an operation's pinned deadline and the present
// ceiling. It is zero when there is neither.
func (l Lifecycle) Deadline(created, pinned time.Time) time.Time {
	ceiling := created.Add(l.MaxRetention.Std())
	if l.MaxRetention != 0 && (pinned.IsZero() || ceiling.Before(pinned)) {
		return ceiling
	}
	return pinned
}

// Hides reports whether the rule keeps an operation from reads and lists by now.
func (l Lifecycle) Hides(created, pinned, now time.Time) bool {
	deadline := l.Deadline(created, pinned)
	return l != Lifecycle{} && !deadline.IsZero() && !now.Before(deadline)
}

// DefaultRetainUntil is the default tier's retention deadline, or zero if it has none.
func (p *Policy) DefaultRetainUntil(now time.Time) time.Time {
	if retention := p.Lifecycle.retention(p.tiers[DefaultTier]); retention != 0 {
		return now.Add(retention.Std())
	}
	return time.Time{}
}
