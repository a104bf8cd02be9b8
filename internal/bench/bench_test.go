package bench_test

import (
	"os"
	"testing"

	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/pool"
)

// BenchmarkJob is the main job under the profilers of go test.
func BenchmarkJob(b *testing.B) {
	pool.Tune()
	b.ReportAllocs()
	if _, err := bench.Throwaway(b.Context(), os.TempDir(), 1, bench.Load{Callers: 256, Operations: b.N, ActionBytes: 500}); err != nil {
		b.Fatal(err)
	}
}
