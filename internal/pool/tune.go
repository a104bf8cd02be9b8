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
	// restPeriod outlasts the embedded server's block caches.
	restPeriod = 10 * time.Second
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
		go releaseAtRest()
	}
}

// followLoad adds threads while goroutines queue, because one that waits in a
// short fsync keeps its processor idle. Otherwise waking them only adds latency.
func followLoad(cores int) {
	var busyAt time.Time
	for now := range time.Tick(loadPeriod) {
		if read("/sched/goroutines/runnable:goroutines") > 2*spareThreads {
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

// releaseAtRest gives the headroom back once a busy spell is over, which the runtime would take minutes to do.
func releaseAtRest() {
	var before, released uint64
	for range time.Tick(restPeriod) {
		allocated := read("/gc/heap/allocs:bytes")
		if allocated-before < leastHeadroom/16 && allocated-released > leastHeadroom {
			runtime.GC() // Pooled buffers outlive one collection.
			debug.FreeOSMemory()
			released = allocated
		}
		before = allocated
	}
}

func read(metric string) uint64 {
	sample := []metrics.Sample{{Name: metric}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// retune runs again after each collection, which is what frees its sentinel.
func retune(struct{}) {
	percent := 100 * leastHeadroom / max(read("/gc/heap/live:bytes"), 1)
	debug.SetGCPercent(int(min(max(percent, leastPercent), mostPercent))) //nolint:gosec // It is bounded.
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}
