package worker_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"countersign.example/countersign/connectors"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/projector"
	"countersign.example/countersign/internal/reconciler"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/store/storetest"
	"countersign.example/countersign/internal/targets"
	"countersign.example/countersign/internal/worker"
	"countersign.example/countersign/verifiers"
)

// BenchmarkOperation measures the log and the roles alone: propose, vote, intent
// and outcome, with no caller connections and a target that costs nothing.
func BenchmarkOperation(b *testing.B) {
	for _, callers := range []int{1, 256} {
		b.Run(fmt.Sprint(callers, "callers"), func(b *testing.B) {
			p := storetest.Start(b, brokertest.Start(b), 1)
			set := p.Targets(targets.Config{}, targets.Env{
				Connector: connectors.Func(func(context.Context, connectors.Effect) events.Result {
					return events.Result{Outcome: events.Succeeded}
				}),
				Verifier: verifiers.Func(func(context.Context, verifiers.Query) events.Verdict {
					return events.Verdict{Answer: events.Present}
				}),
			}, storetest.Reviewed)
			p.Run(worker.New(worker.Options{Store: p.Store, Targets: set}).Run)
			p.Run(reconciler.New(reconciler.Options{Store: p.Store, Targets: set}).Run)
			p.Run(projector.New(projector.Options{Store: p.Store}).Run)
			b.ResetTimer()
			var next atomic.Int64
			var group sync.WaitGroup
			for range callers {
				group.Go(func() {
					for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
						complete(p, fmt.Sprint(i))
					}
				})
			}
			group.Wait()
			page, err := p.List(b.Context(), store.ListQuery{Project: storetest.Scope.Project, Limit: 1})
			if err != nil || page.Lagging {
				b.Fatalf("the projector has not caught up: %v", err)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "operations/s")
		})
	}
}

func complete(p *storetest.Process, id string) {
	address := p.Propose(storetest.Reviewed, id).Address
	changed, stop := p.Watch(address)
	defer stop()
	for op := p.Do(id, storetest.Vote("ann", true)); op.Exists() && !op.Current().Effect.Verified; op, _ = p.Cached(address) {
		<-changed
	}
}
