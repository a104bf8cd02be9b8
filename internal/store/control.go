package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/roomy"
	"countersign.example/countersign/policy"
)

// controlState is the control chain as read up to the message at seen, which may be junk.
type controlState struct {
	*policy.Control
	seen uint64
}

type controlChain struct {
	state  atomic.Pointer[controlState]
	broken atomic.Bool

	mu sync.Mutex
	// next is the read that has not begun, and that callers may therefore still join.
	next    *controlRead
	reading bool
	// begun counts the reads, and finished is the number of the last that succeeded.
	begun, finished atomic.Uint64
}

type controlRead struct {
	done  chan struct{}
	state *controlState
	err   error
}

// CachedControl returns the control state as last read. It may be stale or empty.
func (t *Tenant) CachedControl() *policy.Control { return t.control.state.Load().Control }

// Recovery is where an operation's project stands after a loss of events, as last read.
func (t *Tenant) Recovery(address events.Address) events.Recovery {
	return t.CachedControl().Project(address.Project).Recovery
}

// Control returns the control state at the leader's head. Callers share a read that starts after they asked.
func (t *Tenant) Control(ctx context.Context) (*policy.Control, error) {
	state, err := t.controlHead(ctx)
	if err != nil {
		return nil, err
	}
	return state.Control, nil
}

// ControlLater is Control for a caller who can wait for the answer: any read that
// begins after this call will do, so that a busy tenant needs no further one.
func (t *Tenant) ControlLater() func(context.Context) (*policy.Control, error) {
	asked := t.control.begun.Load()
	return func(ctx context.Context) (*policy.Control, error) {
		if t.control.finished.Load() > asked {
			return t.CachedControl(), nil
		}
		return t.Control(ctx)
	}
}

func (t *Tenant) controlHead(ctx context.Context) (*controlState, error) {
	c := &t.control
	read := c.join()
	if read == nil {
		defer func() {
			if next := c.take(); next != nil {
				roomy.Go(func() { t.serveControlReads(context.WithoutCancel(ctx), next) })
			}
		}()
		return t.refreshControl(ctx)
	}
	select {
	case <-read.done:
		return read.state, read.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// join returns the next read, or nil if none is under way: then its caller is to read.
func (c *controlChain) join() *controlRead {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reading && c.next == nil {
		c.next = &controlRead{done: make(chan struct{})}
	}
	c.reading = true
	return c.next
}

func (c *controlChain) take() (read *controlRead) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read, c.next, c.reading = c.next, nil, c.next != nil
	return read
}

func (t *Tenant) serveControlReads(ctx context.Context, read *controlRead) {
	for ; read != nil; read = t.control.take() {
		read.state, read.err = t.refreshControl(ctx)
		close(read.done)
	}
}

func (t *Tenant) refreshControl(ctx context.Context) (*controlState, error) {
	c := &t.control
	before, number := t.CachedControl(), c.begun.Add(1)
	state, err := t.readControl(ctx)
	if ctx.Err() == nil {
		c.broken.Store(errors.Is(err, events.ErrCorrupt) || errors.Is(err, events.ErrNewerFormat))
	}
	if err != nil {
		return nil, fmt.Errorf("control chain of tenant %s: %w", t.name, err)
	}
	c.state.Store(state)
	c.finished.Store(number)
	if state.Shifts != before.Shifts {
		t.announceReset()
	}
	return state, nil
}

func (t *Tenant) readControl(ctx context.Context) (*controlState, error) {
	known, subject := t.control.state.Load(), events.ControlAddress(t.name).Subject()
	if known.Seq != 0 && t.log.LastIs(ctx, subject, known.seen) {
		return known, nil
	}
	head, err := t.log.Last(ctx, subject)
	switch {
	case err != nil:
		return nil, err
	case head.Seq < known.Seq:
		return nil, events.Corrupt("the log has lost its last control event; if it was restored, restart this process")
	case head.Seq <= known.seen:
		return &controlState{known.Control, head.Seq}, nil
	}
	state := *known
	var broken error
	err = t.log.Scan(ctx, subject, state.seen, func(s events.Stored) bool {
		state.Control, broken = t.applyControl(state.Control, s)
		state.seen = s.Seq
		return broken == nil && s.Seq < head.Seq
	})
	switch {
	case err != nil || broken != nil:
		return nil, errors.Join(err, broken)
	case state.seen < head.Seq:
		return nil, ErrUnreachable // A new leader has yet to apply what the old one showed.
	case state.Seq == 0:
		return nil, events.Corrupt("no pinned root key starts it; check that these are the keys that wrote this log")
	}
	return &state, nil
}

// applyControl skips junk, so that whoever can publish cannot thereby stop a
// tenant. A signed event whose predecessor is gone is no junk: a revocation may be missing.
func (t *Tenant) applyControl(control *policy.Control, s events.Stored) (*policy.Control, error) {
	r, err := t.verify(s, t.controlKeys(control))
	switch {
	case errors.Is(err, events.ErrNewerFormat):
		return nil, err
	case err == nil && r.Prev.Seq > control.Seq:
		return nil, events.Corrupt(fmt.Sprintf("the event at sequence %d is missing or altered; restore the log", r.Prev.Seq))
	case err == nil && r.Prev == control.Head && (control.Seq > 0 || t.startsChain(control, r, s)):
		return control.Apply(r)
	}
	t.store.metrics.junk.Inc()
	t.logger.Error("skipped a control message that does not verify or link", "seq", s.Seq)
	return control, nil
}

// controlKeys are the keys that may sign the next control event: at first, the pinned roots.
func (t *Tenant) controlKeys(control *policy.Control) events.Keyring {
	keys := control.Keys
	if control.Seq == 0 {
		for _, root := range t.store.options.Keys.Roots() {
			if more, err := keys.With(root, events.ReviewKey, 0); err == nil {
				keys = more
			}
		}
	}
	return keys
}

func (t *Tenant) startsChain(control *policy.Control, r events.Record, s events.Stored) bool {
	signer, _, _ := strings.Cut(s.Signature, ".")
	return t.isFirstKey(control, r.Event, signer)
}

// isFirstKey reports whether the event is a pinned root adding itself to an empty chain.
func (t *Tenant) isFirstKey(control *policy.Control, event events.Event, signer string) bool {
	added, ok := event.(events.KeyAdded)
	return ok && control.Seq == 0 && added.Key == signer && added.Use == events.ReviewKey &&
		slices.Contains(t.store.options.Keys.Roots(), signer)
}

// UpdateControl appends the event that decide returns for the leader's head, if
// any, and returns the state afterwards. After a lost race it decides again.
func (t *Tenant) UpdateControl(ctx context.Context, decide func(*policy.Control) (events.Event, error)) (*policy.Control, error) {
	address := events.ControlAddress(t.name)
	var control *policy.Control
	err := t.contend(ctx, address, func() error {
		state, err := t.controlHead(ctx)
		if err != nil {
			return err
		}
		control = state.Control
		event, err := decide(control)
		if err != nil || event == nil {
			return err
		}
		r := events.Record{
			Address: address, Revision: control.Revision + 1, Prev: control.Head, Time: t.store.Now(), Event: event,
			Link: events.Link{Seq: state.seen + 1},
		}
		// A stored event that does not apply would close the tenant for good.
		if _, err := control.Apply(r); err != nil {
			return fmt.Errorf("the %s event was not stored, because it would not replay: %w", events.TypeOf(event), err)
		}
		if _, err := t.append(ctx, r, state.seen); err != nil {
			return err
		}
		control, err = t.Control(ctx)
		return err
	})
	return control, err
}

// addFirstKeys adds a key of each use that the tenant has never had one of. Later keys come by rotation.
func (t *Tenant) addFirstKeys(ctx context.Context) error {
	for _, use := range []events.KeyUse{events.ReviewKey, events.LedgerKey} {
		_, err := t.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
			for _, key := range control.Keys {
				if key.Use == use {
					return nil, nil
				}
			}
			return events.KeyAdded{Key: t.store.options.Keys.Public(use), Use: use}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
