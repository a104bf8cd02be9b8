package bench_test

import (
	"fmt"
	"os"
	"testing"

	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/pool"
)

// BenchmarkJob puts the main job under the profilers of go test; give it -benchtime 20000x.
func BenchmarkJob(b *testing.B) {
	pool.Tune()
	for _, tenants := range []int{1, 100} {
		b.Run(fmt.Sprint("tenants=", tenants), func(b *testing.B) {
			result, err := bench.Throwaway(b.Context(), os.TempDir(), tenants, bench.Load{Callers: 256, Operations: b.N, ActionBytes: 500})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(result.PerSecond, "operations/s")
		})
	}
}
