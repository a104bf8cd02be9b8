package host

import (
	"context"
	"errors"
	"sync/atomic"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/natsauth"
	"countersign.example/countersign/internal/projector"
	"countersign.example/countersign/internal/reconciler"
	"countersign.example/countersign/internal/service"
	"countersign.example/countersign/internal/worker"
	"countersign.example/countersign/policy/remote"
	"countersign.example/countersign/sensitive"
)

// sourceSubject is where a user's service answers for sensitive views.
const sourceSubject = "countersign.ext.source"

// startRoles starts the worker last, so that it stops first and waiting callers get its last receipts.
func (h *host) startRoles(parts *stack) error {
	if err := h.connectExtensions(); err != nil {
		return err
	}
	if h.runs(Projector) {
		parts.run(string(Projector), projector.New(projector.Options{Store: h.store}).Run)
		if err := h.startNotifier(parts); err != nil {
			return err
		}
	}
	if h.runs(Service) {
		if err := h.startCallout(parts); err != nil {
			return err
		}
		if err := h.startService(parts); err != nil {
			return err
		}
	}
	if h.runs(Reconciler) {
		parts.run(string(Reconciler), reconciler.New(reconciler.Options{Store: h.store, Targets: &h.targets, Gate: h.gate}).Run)
	}
	if h.runs(Worker) {
		parts.run(string(Worker), worker.New(worker.Options{Store: h.store, Targets: &h.targets, Gate: h.gate}).Run)
	}
	return nil
}

func (h *host) connectExtensions() error {
	wanted := h.config.Extensions
	if wanted.Authority && h.Authority != nil || wanted.Source && h.Source != nil {
		return errors.New("this program plugs in what the config's extensions also ask of NATS; remove one of the two")
	}
	h.gate.Outside = h.Authority
	if wanted.Authority {
		h.gate.Outside = remote.Authority{Conn: h.conn}
	}
	if wanted.Source {
		h.Source = sensitive.OverNATS(h.conn, sourceSubject)
	}
	return nil
}

func (h *host) startCallout(parts *stack) error {
	issuer, err := h.keys.Pair(keys.Issuer)
	if err != nil {
		return err
	}
	conn, err := h.dial(parts, keys.ServiceAuth)
	if err != nil {
		return err
	}
	callout := &natsauth.Callout{Conn: conn, Issuer: issuer, Gate: h.gate, Log: h.Log, Tenants: func() map[string]natsauth.Tenant {
		tenants := map[string]natsauth.Tenant{}
		for _, t := range h.store.Tenants() {
			tenants[t.Name()] = t
		}
		return tenants
	}}
	var ready atomic.Bool
	parts.run("auth callout", func(ctx context.Context) error { return callout.Run(ctx, func() { ready.Store(true) }) })
	return parts.await(ready.Load)
}

func (h *host) startService(parts *stack) error {
	callers, err := h.dial(parts, keys.ServiceCallers)
	if err != nil {
		return err
	}
	s := service.New(service.Options{
		Store: h.store, Keys: h.keys, Gate: h.gate, Source: h.Source, Terms: h.targetTerms, Registry: h.registry, Log: h.Log, Now: now,
		WebURL: h.webURL(), LacksVerifier: h.lacksVerifier,
	})
	if err := h.openDoors(parts, s); err != nil {
		return err
	}
	parts.run(string(Service), func(ctx context.Context) error { return s.Run(ctx, callers) })
	if err := parts.await(func() bool { return callers.NumSubscriptions() > 0 }); err != nil {
		return err
	}
	return callers.Flush()
}

func (h *host) targetTerms(scope events.Scope, kind string) events.TargetTerms {
	project, _ := h.current.Load().Project(scope)
	return project.Targets[kind].Terms(kind)
}

// lacksVerifier can tell only in a process that holds the reconciler's targets.
func (h *host) lacksVerifier(scope events.Scope, kind string) bool {
	return h.runs(Reconciler) && !h.targets.Get(scope, kind).CanVerify()
}
