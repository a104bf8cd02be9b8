package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/policy"
)

const (
	period = time.Second
	// restRatio stretches the period, up to idlePeriod, when many tenants make a round slow.
	restRatio = 20
	// idlePeriod is how often a log that seems not to have changed is checked.
	idlePeriod = 5 * time.Second
	// maxPending bounds the hashes that wait for the next checkpoint. Past it they are read from the log again.
	maxPending = 1 << 16
	// lastPatience bounds the checkpoint of a process that is stopping.
	lastPatience = 5 * time.Second
)

var errWentBack = errors.New("the log has lost events under this running process; restart every pool, and see `countersign recovery status`")

// Keeper checkpoints every tenant of a store that holds the review key. Copies may share a folder.
type Keeper struct {
	store  *store.Store
	folder Folder
	// current is when every tenant's checkpoint was last known to be up to date, in Unix nanoseconds.
	current atomic.Int64
	kept    map[*store.Tenant]*kept

	mu      sync.Mutex
	pending map[*store.Tenant][]Slot
}

// kept is one tenant's tree, which may be ahead of the saved checkpoint.
type kept struct {
	Checkpoint
	saved      uint64
	checkedAt  time.Time
	reconnects uint64
}

// NewKeeper returns a keeper. It does no I/O.
func NewKeeper(s *store.Store, folder Folder) *Keeper {
	k := &Keeper{store: s, folder: folder, kept: map[*store.Tenant]*kept{}, pending: map[*store.Tenant][]Slot{}}
	k.current.Store(time.Now().UnixNano())
	promauto.With(s.Options().Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "countersign_checkpoint_age_seconds", Help: "Time since every tenant's checkpoint was last up to date.",
	}, func() float64 { return time.Since(time.Unix(0, k.current.Load())).Seconds() })
	return k
}

// Check compares each log with its checkpoint, starts any recovery and signs a new
// checkpoint. Call it before anything is dispatched, and not beside Run.
func (k *Keeper) Check(ctx context.Context) error {
	var all error
	started := time.Now()
	for _, t := range k.store.Tenants() {
		// Nothing runs in a tenant whose control events cannot be read.
		if err := k.CheckTenant(ctx, t); err != nil && (errors.Is(err, errWentBack) || !t.Closed()) {
			all = errors.Join(all, fmt.Errorf("checkpoint tenant %s: %w", t.Name(), err))
		}
	}
	if all == nil {
		k.current.Store(started.UnixNano())
	}
	return all
}

// Run keeps checking until ctx ends, and once more then.
func (k *Keeper) Run(ctx context.Context) error {
	defer k.store.Listen(store.Listener{Message: k.note})()
	var last string
	for rest := period; stream.Sleep(ctx, rest); {
		started := time.Now()
		err := k.Check(ctx)
		rest = min(max(period, restRatio*time.Since(started)), idlePeriod)
		if errors.Is(err, errWentBack) {
			return err
		}
		if err != nil && ctx.Err() == nil && err.Error() != last {
			k.store.Options().Log.Warn("no new checkpoint; trying again", "error", err)
		}
		last = fmt.Sprint(err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastPatience)
	defer cancel()
	for _, state := range k.kept {
		state.checkedAt = time.Time{}
	}
	if err := k.Check(ctx); err != nil {
		k.store.Options().Log.Warn("the last events are in no checkpoint", "error", err)
	}
	return nil
}

// note takes the hashes of messages that the store reads anyway.
func (k *Keeper) note(t *store.Tenant, s events.Stored, hash events.Digest) {
	if !mayBeMarker(s) {
		s = events.Stored{Subject: s.Subject, Seq: s.Seq}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	slots := k.pending[t]
	if len(slots) >= maxPending {
		slots = nil
	}
	k.pending[t] = append(slots, Slot{Stored: s, Hash: hash})
}

// CheckTenant is Check for one tenant.
func (k *Keeper) CheckTenant(ctx context.Context, t *store.Tenant) (err error) {
	state, reconnects := k.kept[t], k.store.Options().Conn.Stats().Reconnects
	if state != nil && t.Position() <= state.saved && time.Since(state.checkedAt) < idlePeriod && reconnects == state.reconnects {
		return nil
	}
	recovery := t.CachedControl().Recovery.At
	if state == nil {
		state, err = k.open(ctx, t)
	} else if holds, holdsErr := Holds(ctx, t, state.Checkpoint); holdsErr != nil {
		return holdsErr
	} else if !holds {
		// The store's caches describe the lost events, so only a new process can go on.
		return errors.Join(errWentBack, k.recover(ctx, t, state.Checkpoint, events.BehindCheckpoint))
	}
	if err != nil {
		return err
	}
	log, err := t.Log().State(ctx)
	if err == nil {
		err = k.extend(ctx, t, state, log.LastSeq)
	}
	if err != nil {
		return err
	}
	// A marker is stored before its events are erased, so the tree has counted every lawful gap.
	if empty := log.LastSeq - log.Messages; empty > state.Gone {
		if err := k.recover(ctx, t, state.Checkpoint, events.UnexplainedGap); err != nil {
			return err
		}
		state.Gone, state.saved = empty, 0
	}
	if state.saved == 0 {
		recovery = t.CachedControl().Recovery.At
	}
	state.Recovery = recovery
	if err := k.save(state); err != nil {
		return err
	}
	state.checkedAt, state.reconnects, k.kept[t] = time.Now(), reconnects, state
	return nil
}

// open resumes from the saved checkpoint. After a loss the tree is built again, over what the log now holds.
func (k *Keeper) open(ctx context.Context, t *store.Tenant) (*kept, error) {
	if _, err := t.Control(ctx); err != nil {
		return nil, err
	}
	c, cause, err := k.folder.Inspect(ctx, t, k.store.Options().Keys.Roots())
	if err != nil || cause == "" {
		return &kept{Checkpoint: c, saved: c.Size}, err
	}
	if err := k.recover(ctx, t, c, cause); err != nil {
		return nil, err
	}
	if err := os.Remove(k.folder.restored(t.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &kept{Checkpoint: Checkpoint{Tenant: t.Name()}}, nil
}

func (k *Keeper) recover(ctx context.Context, t *store.Tenant, c Checkpoint, cause events.RecoveryCause) error {
	started := events.RecoveryStarted{Cause: cause, Checkpointed: c.Size, LostFrom: lostFrom(ctx, t, c, cause)}
	_, err := t.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
		if Explained(control, c, cause) {
			return nil, nil
		}
		k.store.Options().Log.Error("the log has lost events, so dispatch is paused; see `countersign recovery status`", "tenant", t.Name(), "cause", cause)
		return started, nil
	})
	if err != nil {
		return err
	}
	return k.folder.supersede(t.Name(), k.store.Now())
}

// extend brings the tree to the sequence upTo at least.
func (k *Keeper) extend(ctx context.Context, t *store.Tenant, state *kept, upTo uint64) error {
	if t.Live() {
		_ = t.CatchUp(ctx) // If the store lags, the log is read instead.
	}
	k.mu.Lock()
	slots := k.pending[t]
	k.pending[t] = make([]Slot, 0, len(slots))
	k.mu.Unlock()

	add := func(slot Slot) error {
		erased, err := ErasedBy(ctx, t, slot.Stored)
		if err != nil {
			return err
		}
		state.Add(slot.Hash)
		state.Gone += uint64(len(erased))
		if slot.Subject != "" {
			state.Last = Anchor{Subject: slot.Subject, Link: events.Link{Seq: slot.Seq, Hash: slot.Hash}}
		}
		return nil
	}
	walker := Walker{Tenant: t}
	for _, slot := range slots {
		if slot.Seq <= state.Size {
			continue
		}
		if err := walker.Walk(ctx, state.Size, slot.Seq-1, add); err != nil {
			return err
		}
		if err := add(slot); err != nil {
			return err
		}
	}
	return walker.Walk(ctx, state.Size, upTo, add)
}

func (k *Keeper) save(state *kept) error {
	if state.Size == state.saved {
		return nil
	}
	state.Time = k.store.Now()
	signed, err := state.Sign(k.store.Options().Keys.Signer(events.ReviewKey))
	if err == nil {
		err = k.folder.write(state.Tenant, signed, state.Time)
	}
	if err == nil {
		state.saved = state.Size
	}
	return err
}

// AwaitRecovery is for a process without the review key. It waits while a log has
// lost events and review-service has yet to pause its dispatch.
func AwaitRecovery(ctx context.Context, s *store.Store, folder Folder) error {
	for _, t := range s.Tenants() {
		for warned := false; !t.Closed(); warned = true {
			c, cause, err := folder.Inspect(ctx, t, s.Options().Keys.Roots())
			if err == nil && (cause == "" || Explained(t.CachedControl(), c, cause)) {
				break
			}
			if !warned {
				s.Options().Log.Warn("waiting for review-service to check the log against its checkpoint", "tenant", t.Name(), "cause", cause, "error", err)
			}
			if !stream.Sleep(ctx, period/10) {
				return ctx.Err()
			}
		}
		_, _ = t.Control(ctx) // The recovery may have started a moment ago. Each attempt reads it again.
	}
	return nil
}
