package service

import (
	"sync"

	"countersign.example/countersign/api"
)

// What a command in flight is taken to hold in memory, and how much may be held.
// One caller gets about 4,000 commands or 30,000 awaits at once.
const (
	commandWeight = 16 << 10
	awaitWeight   = 2 << 10
	callerLimit   = 64 << 20
	tenantLimit   = 4 * callerLimit
	processLimit  = 4 * tenantLimit
)

// admission answers overload at once, and keeps one caller or tenant from using up the process.
type admission struct {
	mu sync.Mutex
	// held is keyed by caller, by tenant alone, and by the zero Caller for the process.
	held map[api.Caller]int
}

func newAdmission() *admission { return &admission{held: map[api.Caller]int{}} }

func (a *admission) admit(caller api.Caller, weight, size int) (release func(), err error) {
	if weight == 0 {
		return func() {}, nil
	}
	weight += size
	var tenant api.Caller
	tenant.Tenant = caller.Tenant
	keys, limits := [...]api.Caller{caller, tenant, {}}, [...]int{callerLimit, tenantLimit, processLimit}

	a.mu.Lock()
	defer a.mu.Unlock()
	for i, key := range keys {
		if a.held[key]+weight > limits[i] {
			return nil, refuse(api.CodeBusy, "too many commands are in flight; try again shortly")
		}
	}
	for _, key := range keys {
		a.held[key] += weight
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, key := range keys {
			if a.held[key] -= weight; a.held[key] == 0 {
				delete(a.held, key)
			}
		}
	}, nil
}
