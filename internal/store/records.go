package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/eventlog"
)

// maxConflicts bounds how often one command is decided again after losing a race.
const maxConflicts = 64

// verify opens a stored message. Bytes that this process has signed or verified
// before skip the signature check and the decoding, but never the check of their place.
func (t *Tenant) verify(s events.Stored, keys events.Keyring) (events.Record, error) {
	if known := t.store.records.get(s.Signature); known != nil && bytes.Equal(known.data, s.Data) {
		r := known.record
		r.Link.Seq = s.Seq
		return r, r.Fits(s, keys)
	}
	t.store.metrics.verified.Inc()
	r, err := events.Open(s, keys)
	if err == nil {
		t.remember(s.Signature, r, s.Data)
	}
	return r, err
}

// opened is a record and the bytes that it stands for.
type opened struct {
	record events.Record
	data   []byte
}

func (t *Tenant) remember(signature string, r events.Record, data []byte) {
	const overhead = 768
	t.store.records.put(signature, &opened{r, data}, 2*len(data)+overhead, 0)
}

// keysAt returns a keyring that knows of every key added or revoked before seq.
func (t *Tenant) keysAt(ctx context.Context, seq uint64) (events.Keyring, error) {
	if seq <= t.Position() {
		return t.CachedControl().Keys, nil
	}
	control, err := t.Control(ctx)
	if err != nil {
		return nil, err
	}
	return control.Keys, nil
}

// signer returns the key for an event, if this process holds it and the tenant still trusts it.
func (t *Tenant) signer(ctx context.Context, event events.Event) (*events.Signer, error) {
	use := events.KeyFor(event)
	signer := t.store.options.Keys.Signer(use)
	if signer == nil {
		return nil, fmt.Errorf("this process does not hold the %s key, which signs %s events", use, events.TypeOf(event))
	}
	if t.CachedControl().Keys.Live(signer.ID, use) {
		return signer, nil
	}
	control, err := t.Control(ctx)
	if err != nil {
		return nil, err
	}
	if !control.Keys.Live(signer.ID, use) && !t.isFirstKey(control, event, signer.ID) {
		return nil, fmt.Errorf("the %s key %s is revoked or unknown in tenant %s; start this process with the current keys, "+
			"or if the log is older than they are, run `countersign keys rotate --finish`",
			use, signer.ID, t.name)
	}
	return signer, nil
}

// append signs a record and stores it if the subject's last message is still at after.
func (t *Tenant) append(ctx context.Context, r events.Record, after uint64) (events.Link, error) {
	t.store.appending.RLock()
	defer t.store.appending.RUnlock()
	signer, err := t.signer(ctx, r.Event)
	if err != nil {
		return events.Link{}, err
	}
	r.Nonce = rand.Text()
	data, err := events.Encode(r)
	if admit := t.store.options.Admit; err == nil && admit != nil {
		var ended func()
		if ended, err = admit(r.Event, len(data)); err == nil {
			defer ended()
		}
	}
	if err != nil {
		return events.Link{}, err
	}
	entry := eventlog.Entry{Subject: r.Address.Subject(), After: after, Data: data, Signature: signer.Sign(data)}
	r.Link.Hash = events.Sum(data)
	// The follower may get the message before the acknowledgement arrives here.
	t.remember(entry.Signature, r, data)

	started := time.Now()
	r.Link.Seq, err = t.log.Append(ctx, entry)
	switch m := t.store.metrics; {
	case err == nil:
		m.appendSeconds.Observe(time.Since(started).Seconds())
		m.count(r.Event)
	case errors.Is(err, eventlog.ErrConflict):
		m.conflicts.Inc()
		t.store.records.remove(entry.Signature)
	default:
		m.appendFailures.Inc()
	}
	return r.Link, err
}

// contend runs try, holding the chain's lock, until it ends in anything but a conflict.
func (t *Tenant) contend(ctx context.Context, address events.Address, try func() error) error {
	if err := t.store.locks.lock(ctx, address); err != nil {
		return err
	}
	defer t.store.locks.unlock(address)
	for range maxConflicts {
		if err := try(); !errors.Is(err, eventlog.ErrConflict) {
			return err
		}
	}
	return ErrBusy
}
