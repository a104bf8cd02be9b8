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
	leastHeadroom = 192 << 20
	leastPercent  = 40
	mostPercent   = 800
)

// TuneHeap gives the process a fixed headroom while its heap is small and a
// modest share once it is large. It leaves alone a process for which GOGC is set.
func TuneHeap() {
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
