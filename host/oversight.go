package host

import (
	"context"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/capacity"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/journal"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/review"
)

// admit lets the config's seeding through before there is a gauge, since that writes only control events.
func (h *host) admit(event events.Event, size int) (ended func(), err error) {
	if h.gauge == nil {
		return func() {}, nil
	}
	return h.gauge.Admit(event, size)
}

// startOversight runs before any role, so that none acts on a full store or on a log that has lost events.
func (h *host) startOversight(parts *stack) error {
	if !h.runs(Service, Worker, Reconciler) {
		return nil
	}
	h.gauge = capacity.New(capacity.Options{
		Conn: h.conn, OpenAttempts: h.store.OpenAttempts, Registry: h.registry, Log: h.Log,
		Limits: func() capacity.Limits {
			c := h.current.Load()
			return capacity.Limits{Bytes: int64(c.Storage.Limit), Folder: c.Folders(h.Dir).Store}
		},
	})
	if err := h.insist(parts.ctx, h.gauge.Refresh); err != nil {
		return err
	}
	parts.run("storage gauge", h.gauge.Run)

	folder := checkpoint.Folder(h.config.Folders(h.Dir).Checkpoints)
	if !h.runs(Service) {
		return checkpoint.AwaitRecovery(parts.ctx, h.store, folder)
	}
	keeper := checkpoint.NewKeeper(h.store, folder)
	if err := h.insist(parts.ctx, keeper.Check); err != nil {
		return err
	}
	parts.run("checkpoints", keeper.Run)
	return nil
}

// insist keeps a start from failing while the cluster has no leader, however long that lasts.
func (h *host) insist(ctx context.Context, try func(context.Context) error) error {
	for {
		err := try(ctx)
		if !stream.Passing(err) {
			return err
		}
		h.Log.Warn("waiting for JetStream; check that a majority of the NATS servers runs", "error", err)
		if !stream.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}

// writeJournal holds back the attempts of a project that requires the journal until their decisions are in it.
func (h *host) writeJournal(ctx context.Context, t *store.Tenant, op review.Operation) error {
	c := h.current.Load()
	if project, _ := c.Project(op.Address.Scope); !project.RequireJournal || op.Revision == 1 {
		return nil // A proposal alone holds no decision.
	}
	_, err := journal.Folder(c.Folders(h.Dir).Journal).Sync(ctx, t, op.Address)
	return err
}
