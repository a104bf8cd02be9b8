package upkeep

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/rollcall"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/policy"
)

// rotatedBy stands in the audit for the holder of the key folder. No principal can have this name.
const rotatedBy = "(keys)"

var uses = []events.KeyUse{events.ReviewKey, events.LedgerKey}

// Rotation reports the signing keys after a rotation.
type Rotation struct {
	Generation int    `json:"generation"`
	Review     string `json:"review"`
	Ledger     string `json:"ledger"`
}

// Rotate replaces both signing keys in every tenant. Old and new are valid side
// by side until each running process has changed over, for which it waits as long
// as patience. With finish it makes no new keys, and completes an earlier rotation.
func (s *Session) Rotate(ctx context.Context, finish bool, patience time.Duration) (Rotation, error) {
	lock := flock.New(filepath.Join(s.Dir, "rotate.lock"))
	if locked, err := lock.TryLock(); !locked {
		return Rotation{}, errors.Join(err, errors.New("another rotation is under way; wait for it"))
	}
	defer func() { _ = lock.Unlock() }()
	if !finish {
		if err := s.introduce(ctx); err != nil {
			return Rotation{}, err
		}
	}
	err := s.awaitChangeover(ctx, patience)
	if err == nil {
		err = s.eachTenant(ctx, func(t *store.Tenant) error {
			// A process that had yet to change over may have made a tenant meanwhile.
			if err := s.trust(ctx, t, s.keys); err != nil {
				return err
			}
			return s.revokeEarlier(ctx, t)
		})
	}
	return Rotation{s.keys.Generation(), s.keys.Public(events.ReviewKey), s.keys.Public(events.LedgerKey)}, err
}

// introduce has every tenant trust the next keys before any process signs with them.
func (s *Session) introduce(ctx context.Context) error {
	folder := keys.Folder(s.Dir)
	next, err := s.keys.Successor(folder)
	if err != nil {
		return err
	}
	if err := s.eachTenant(ctx, func(t *store.Tenant) error { return s.trust(ctx, t, next) }); err != nil {
		return err
	}
	if err := next.Activate(folder); err != nil {
		return err
	}
	_, err = s.keys.Reload(folder)
	return err
}

func (s *Session) eachTenant(ctx context.Context, do func(*store.Tenant) error) error {
	names, err := s.tenantNames(ctx)
	if err != nil {
		return err
	}
	for i, name := range names {
		t, err := s.Store.Tenant(ctx, name)
		if err == nil {
			err = do(t)
		}
		if err != nil {
			return fmt.Errorf("tenant %s: %w", name, err)
		}
		s.Progress("tenants", uint64(i+1), uint64(len(names))) //nolint:gosec // An index is not negative.
	}
	return nil
}

// trust adds a set's signing keys to a tenant, under a review key that the tenant already trusts.
func (s *Session) trust(ctx context.Context, t *store.Tenant, set *keys.Set, moreFolders ...string) error {
	control, err := t.Control(ctx)
	if err != nil {
		return err
	}
	if !control.Keys.Live(s.keys.Public(events.ReviewKey), events.ReviewKey) {
		earlier, found := s.keys.Predecessor(control.Keys, append(moreFolders, keys.Folder(s.Dir))...)
		if !found {
			return fmt.Errorf("its log trusts none of the review keys in %s; put back the key files that it was written with", keys.Folder(s.Dir))
		}
		other, err := s.storeWith(earlier)
		if err != nil {
			return err
		}
		if t, err = other.Tenant(ctx, t.Name()); err != nil {
			return err
		}
	}
	for _, use := range uses {
		_, err := t.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
			if _, known := control.Keys[set.Public(use)]; known {
				return nil, nil
			}
			return events.KeyAdded{By: rotatedBy, Key: set.Public(use), Use: use}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// earlierKey finds a live key that came before the current one of its use.
func (s *Session) earlierKey(ring events.Keyring) (id string, found bool) {
	for id, key := range ring {
		if key.RevokedSeq == 0 && key.AddedSeq < ring[s.keys.Public(key.Use)].AddedSeq {
			return id, true
		}
	}
	return "", false
}

func (s *Session) revokeEarlier(ctx context.Context, t *store.Tenant) (err error) {
	for found := true; found && err == nil; {
		_, err = t.UpdateControl(ctx, func(control *policy.Control) (events.Event, error) {
			var id string
			if id, found = s.earlierKey(control.Keys); !found {
				return nil, nil
			}
			return events.KeyRevoked{By: rotatedBy, Key: id}, nil
		})
	}
	return err
}

func (s *Session) awaitChangeover(ctx context.Context, patience time.Duration) error {
	for retry := (stream.Retry{Patience: patience}); !s.stopped; {
		running, err := rollcall.Call(ctx, s.conn)
		behind := slices.DeleteFunc(running, func(p rollcall.Process) bool { return p.Generation >= s.keys.Generation() })
		if err != nil || len(behind) == 0 {
			return err
		}
		if !retry.Wait(ctx) {
			files := s.keys.Files()
			return fmt.Errorf("the old keys stay valid, because these have yet to change over: %s; copy %s (review-service only), %s and then %s "+
				"from %s into their key folders, and run `countersign keys rotate --finish`", describe(behind), files[0], files[1], files[2], keys.Folder(s.Dir))
		}
	}
	return nil
}

func describe(processes []rollcall.Process) string {
	var names []string
	for _, p := range processes {
		names = append(names, fmt.Sprintf("%s (process %d on %s)", strings.Join(p.Roles, "+"), p.PID, p.Host))
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
