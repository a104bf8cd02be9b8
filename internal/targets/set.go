package targets

import (
	"maps"
	"sync/atomic"

	"countersign.example/countersign/events"
)

// Key names the target of one action kind in one project.
type Key struct {
	events.Scope
	Kind string
}

// Set holds a process's targets. The zero value is empty. It is safe for concurrent use.
type Set struct {
	current atomic.Pointer[map[Key]*Target]
}

// Get gives the target of an action kind, or nil.
func (s *Set) Get(scope events.Scope, kind string) *Target {
	if s == nil {
		return nil
	}
	if all := s.current.Load(); all != nil {
		return (*all)[Key{scope, kind}]
	}
	return nil
}

// Replace swaps in new targets, then closes those that are no longer used.
// It may wait for their calls in flight.
func (s *Set) Replace(next map[Key]*Target) {
	next = maps.Clone(next)
	previous := s.current.Swap(&next)
	if previous == nil {
		return
	}
	for key, target := range *previous {
		if next[key] != target {
			target.Close()
		}
	}
}

// Close closes every target and leaves the set empty.
func (s *Set) Close() { s.Replace(nil) }
