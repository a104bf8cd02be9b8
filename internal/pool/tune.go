package pool

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The collector's default lets the heap double. That makes a small heap be
// collected many times a second, and a large one take twice what it needs.
const (
	leastHeadroom = 320 << 20
	leastPercent  = 40
	mostPercent   = 800
)

const (
	spareThreads = 4
	loadPeriod   = 100 * time.Millisecond
	// calmAfter is how long nothing must have queued before the spare threads go.
	calmAfter = 2 * time.Second
)

// Tune gives the process a fixed headroom while its heap is small and a modest
// share once it is large, unless GOGC is set. Unless GOMAXPROCS is set, it also
// fits the number of threads to the load.
func Tune() {
	if os.Getenv("GOMAXPROCS") == "" {
		go followLoad(runtime.GOMAXPROCS(0))
	}
	if os.Getenv("GOGC") == "" {
		retune(struct{}{})
	}
}

// followLoad adds threads while goroutines queue, because one that waits in a
// short fsync keeps its processor idle. Otherwise waking them only adds latency.
func followLoad(cores int) {
	queued := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	var busyAt time.Time
	for now := range time.Tick(loadPeriod) {
		if metrics.Read(queued); queued[0].Value.Uint64() > 2*spareThreads {
			busyAt = now
		}
		threads := cores
		if now.Sub(busyAt) < calmAfter {
			threads += spareThreads
		}
		if threads != runtime.GOMAXPROCS(0) {
			runtime.GOMAXPROCS(threads)
		}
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
