// Package keys makes and loads a deployment's keys.
//
// Every key has a seed of its own, in a file that only its owner can read. A role
// loads just the seeds that it needs, and refuses to start if two keys share one.
package keys

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nkeys"

	"countersign.example/countersign/events"
)

// Name is a key's name; its file is the name and ".nk".
type Name string

// The keys of a deployment.
const (
	// Review and Ledger sign events.
	Review = Name(events.ReviewKey)
	Ledger = Name(events.LedgerKey)
	// Index keys the digests that stand for ids and subjects.
	Index Name = "index"
	// Issuer signs the permissions that the server gives to callers.
	Issuer Name = "issuer"

	// The rest connect to NATS: the pools, and review-service twice more, in the callers' and the callout's accounts.
	Service        Name = "review-service"
	ServiceCallers Name = "review-service-callers"
	ServiceAuth    Name = "review-service-auth"
	Projector      Name = "review-projector"
	Worker         Name = "effect-worker"
	Reconciler     Name = "reconciler"
	// Admin is for a process that runs several roles.
	Admin Name = "admin"
	// The users' own services.
	ExtTarget    Name = "ext-target"
	ExtAuthority Name = "ext-authority"
	ExtSource    Name = "ext-source"
)

// All lists every key.
func All() []Name {
	return []Name{
		Review, Ledger, Index, Issuer, Service, ServiceCallers, ServiceAuth,
		Projector, Worker, Reconciler, Admin, ExtTarget, ExtAuthority, ExtSource,
	}
}

// HeldBy lists the seeds that a pool needs, starting with the one that it connects with.
func HeldBy(pool Name) []Name {
	switch pool {
	case Service:
		return []Name{pool, Ledger, Review, Index, Issuer, ServiceCallers, ServiceAuth}
	case Worker, Reconciler:
		return []Name{pool, Ledger}
	}
	return []Name{pool}
}

// public is the part of a Set that every role holds.
type public struct {
	// Roots are the review keys that may start a tenant's control chain.
	Roots []string        `json:"roots"`
	Keys  map[Name]string `json:"keys"`
	// Generation counts the rotations of the signing keys.
	Generation int `json:"generation,omitzero"`
}

// Set holds every public key and some seeds. It is safe for concurrent use.
type Set struct {
	public  public
	seeds   map[Name][]byte
	signers map[Name]*events.Signer
	// reloaded holds the signing keys and roots after a rotation.
	reloaded atomic.Pointer[Set]
	// macs are keyed with the index key.
	macs sync.Pool
}

// Generate makes a whole new set in memory.
func Generate() (*Set, error) {
	pub, seeds := public{Keys: map[Name]string{}}, map[Name][]byte{}
	for _, name := range All() {
		prefix := nkeys.PrefixByteUser
		if name == Issuer {
			prefix = nkeys.PrefixByteAccount
		}
		pair, err := nkeys.CreatePair(prefix)
		if err != nil {
			return nil, err
		}
		if seeds[name], err = pair.Seed(); err != nil {
			return nil, err
		}
		if pub.Keys[name], err = pair.PublicKey(); err != nil {
			return nil, err
		}
	}
	pub.Roots = []string{pub.Keys[Review]}
	return newSet(pub, seeds)
}

func newSet(pub public, seeds map[Name][]byte) (*Set, error) {
	s := &Set{public: pub, seeds: seeds, signers: map[Name]*events.Signer{}}
	actual := map[Name]string{}
	maps.Copy(actual, pub.Keys)
	for name, seed := range seeds {
		signer, err := events.NewSigner(seed)
		if err != nil {
			return nil, fmt.Errorf("%s holds no nkey seed; restore it from your backup", pub.fileOf(name))
		}
		s.signers[name], actual[name] = signer, signer.ID
	}
	if err := checkIndependent(actual); err != nil {
		return nil, err
	}
	for _, name := range All() {
		if actual[name] != pub.Keys[name] {
			return nil, fmt.Errorf("%s is not the key that %s lists; copy both from the same key folder", pub.fileOf(name), publicFile)
		}
	}
	if len(pub.Roots) == 0 {
		return nil, errors.New(publicFile + " pins no root of trust")
	}
	return s, nil
}

// checkIndependent compares the keys without their prefixes, which would hide a shared seed.
func checkIndependent(ids map[Name]string) error {
	seen := map[string]Name{}
	for _, name := range All() {
		raw, err := nkeys.Decode(nkeys.Prefix(ids[name]), []byte(ids[name]))
		if err != nil {
			return fmt.Errorf("%s has no valid public key for %s", publicFile, name)
		}
		if other, shared := seen[string(raw)]; shared {
			return fmt.Errorf("the %s and %s keys share a seed; every key needs its own", other, name)
		}
		seen[string(raw)] = name
	}
	return nil
}

// Only returns a set with no other seeds than the named ones.
func (s *Set) Only(names ...Name) *Set {
	only := &Set{public: s.public, seeds: map[Name][]byte{}, signers: map[Name]*events.Signer{}}
	for _, name := range names {
		only.seeds[name], only.signers[name] = s.seeds[name], s.signers[name]
	}
	return only
}

// Signer returns the signer of a use, or nil if this role lacks it.
func (s *Set) Signer(use events.KeyUse) *events.Signer { return s.latest().signers[Name(use)] }

// Roots are the pinned public review keys.
func (s *Set) Roots() []string { return slices.Clone(s.latest().public.Roots) }

// Public is the public key that signs new events of a use.
func (s *Set) Public(use events.KeyUse) string { return s.ID(Name(use)) }

// ID is the named key's public nkey.
func (s *Set) ID(name Name) string { return s.latest().public.Keys[name] }

// Pair returns the named key for use with NATS.
func (s *Set) Pair(name Name) (nkeys.KeyPair, error) {
	if s.seeds[name] == nil {
		return nil, fmt.Errorf("this role does not hold the %s key", name)
	}
	return nkeys.FromSeed(s.seeds[name])
}

// Digest stands for text where text may not go: 32 hex digits that differ by
// scope and purpose. To call it without the index key is a programming error.
func (s *Set) Digest(scope events.Scope, purpose, text string) string {
	if s.seeds[Index] == nil {
		panic("keys: this role does not hold the index key")
	}
	mac, ok := s.macs.Get().(hash.Hash)
	if !ok {
		mac = hmac.New(sha256.New, s.seeds[Index])
	}
	defer s.macs.Put(mac)
	mac.Reset()
	mac.Write([]byte(scope.String() + "\x00" + purpose + "\x00" + text))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
