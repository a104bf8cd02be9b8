package pool

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The collector's default lets the heap double. That makes a small heap be
// collected many times a second, and a large one take twice what it needs.
const (
	leastHeadroom = 320 << 20
	leastPercent  = 40
	mostPercent   = 800
)

const spareThreads = 4

// Tune gives the process a fixed headroom while its heap is small and a modest
// share once it is large, unless GOGC is set. Unless GOMAXPROCS is set, it also
// adds threads, because one that waits in a short fsync keeps its processor idle.
func Tune() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareThreads)
	}
	if os.Getenv("GOGC") == "" {
		retune(struct{}{})
	}
}

// retune runs again after each collection, which is what frees its sentinel.
func retune(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100 * leastHeadroom / max(live[0].Value.Uint64(), 1)
	debug.SetGCPercent(int(min(max(percent, leastPercent), mostPercent))) //nolint:gosec // It is bounded.
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}
