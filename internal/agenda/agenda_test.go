package agenda_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"countersign.example/countersign/internal/agenda"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/store/storetest"
	"countersign.example/countersign/projections"
)

func TestCopiesShareWorkAndTakeOverFromOneThatDies(t *testing.T) {
	t.Parallel()
	p := storetest.Start(t, brokertest.Start(t), 1)
	var mu sync.Mutex
	done := [3]map[string]bool{{}, {}, {}}
	total := func(copies ...int) (n int) {
		mu.Lock()
		defer mu.Unlock()
		for _, i := range copies {
			n += len(done[i])
		}
		return n
	}
	var pools []*agenda.Pool
	var processes []*storetest.Process
	var stops []func()
	for i := range done {
		process := p.Another()
		pool := agenda.NewPool(process.Store, "test")
		pools, processes = append(pools, pool), append(processes, process)
		stops = append(stops, process.Run(func(ctx context.Context) error {
			return agenda.Run(ctx, pool, agenda.Task{
				Due:   func(*store.Tenant, projections.Row) int64 { return 1 },
				Limit: func(projections.Row) int { return 4 },
				Do: func(_ context.Context, job *agenda.Job) error {
					mu.Lock()
					defer mu.Unlock()
					done[i][job.Row.Address.Handle] = true
					return nil
				},
				Once: true, MinBackoff: time.Hour, MaxBackoff: time.Hour,
			})
		}))
	}
	for _, pool := range pools {
		brokertest.Eventually(t, "the copies know each other", func() bool { return pool.Size() == len(done) })
	}
	const n = 120
	for i := range n {
		p.Propose(storetest.Reviewed, fmt.Sprint(i))
	}
	brokertest.Eventually(t, "all is done", func() bool { return total(0, 1, 2) >= n })
	if total(0, 1, 2) != n || min(total(0), total(1), total(2)) < n/10 {
		t.Errorf("the shares are %d, %d and %d", total(0), total(1), total(2))
	}
	stops[2]()
	brokertest.Eventually(t, "a stopped copy's share is taken", func() bool { return total(0, 1) >= n })
	processes[1].Store.Options().Conn.Close()
	brokertest.Eventually(t, "a silent copy's share is taken", func() bool { return total(0) == n })
}
