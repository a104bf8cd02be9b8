package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Result is one run's figures.
type Result struct {
	Callers    int     `json:"callers"`
	Operations int     `json:"operations"`
	Seconds    float64 `json:"seconds"`
	PerSecond  float64 `json:"per_second"`
	P50        float64 `json:"p50_ms"`
	P99        float64 `json:"p99_ms"`
	// Effects is the target's own count.
	Effects int `json:"effects"`
}

// Measure has callers share the operations, each starting its next when its last
// is done. The clock stops when finish has returned.
func Measure(ctx context.Context, callers, operations int, do func(ctx context.Context, caller, n int) error, finish func(context.Context) error) (Result, error) {
	latencies := make([]time.Duration, operations)
	var next atomic.Int64
	group, running := errgroup.WithContext(ctx)
	start := time.Now()
	for caller := range callers {
		group.Go(func() error {
			for n := int(next.Add(1)) - 1; n < operations; n = int(next.Add(1)) - 1 {
				began := time.Now()
				if err := do(running, caller, n); err != nil {
					return err
				}
				latencies[n] = time.Since(began)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	if finish != nil {
		if err := finish(ctx); err != nil {
			return Result{}, err
		}
	}
	seconds := time.Since(start).Seconds()
	slices.Sort(latencies)
	percentile := func(p int) float64 { return latencies[(operations-1)*p/100].Seconds() * 1000 }
	return Result{
		Callers: callers, Operations: operations, Seconds: seconds, PerSecond: float64(operations) / seconds,
		P50: percentile(50), P99: percentile(99),
	}, nil
}

// Action is a refund of about the given size that needs review. Its text differs from one to the next.
func Action(n, size int) []byte {
	const letters = "abcdefghijklmnopqrstuvwxyz     ."
	action := fmt.Appendf(make([]byte, 0, size), `{"order":"%d","amount":%d,"note":"`, n, 2001+n%9000)
	random := rand.NewPCG(uint64(n), 0) //nolint:gosec // It is filler, and n is not negative.
	for len(action) < size-len(`"}`) {
		action = append(action, letters[random.Uint64()%uint64(len(letters))])
	}
	return append(action, `"}`...)
}
