package keys

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/nats-io/nkeys"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/private"
)

// signing are the keys that a rotation replaces.
var signing = []Name{Review, Ledger}

// fileOf gives each generation of a signing key a file of its own, so that one
// atomic write of the public file switches a folder from one to the next.
func (p public) fileOf(name Name) string {
	if p.Generation == 0 || (name != Review && name != Ledger) {
		return name.file()
	}
	return fmt.Sprintf("%s.%d.nk", name, p.Generation)
}

// latest is the set as last reloaded.
func (s *Set) latest() *Set {
	if reloaded := s.reloaded.Load(); reloaded != nil {
		return reloaded
	}
	return s
}

// Generation counts the rotations that led to the signing keys.
func (s *Set) Generation() int { return s.latest().public.Generation }

// Files names the files of the signing keys, and last the public file.
func (s *Set) Files() []string {
	pub := s.latest().public
	return []string{pub.fileOf(Review), pub.fileOf(Ledger), publicFile}
}

// Reload takes up the folder's signing keys if they are of a later generation.
func (s *Set) Reload(folder string) (changed bool, err error) {
	pub, err := readPublicFile(PublicFile(folder))
	if err != nil || pub.Generation <= s.Generation() {
		return false, err
	}
	var held []Name
	for _, name := range signing {
		if s.seeds[name] != nil {
			held = append(held, name)
		}
	}
	next, err := Load(folder, held...)
	if err != nil {
		return false, err
	}
	s.reloaded.Store(next)
	return true, nil
}

// Successor writes the seeds of the next generation, or reads those that an
// interrupted rotation left. No process uses them before Activate.
func (s *Set) Successor(folder string) (*Set, error) {
	pub := public{Generation: s.Generation() + 1, Keys: maps.Clone(s.latest().public.Keys)}
	seeds := map[Name][]byte{}
	for _, name := range signing {
		seed, err := ensureSeed(filepath.Join(folder, pub.fileOf(name)))
		if err != nil {
			return nil, err
		}
		signer, err := events.NewSigner(seed)
		if err != nil {
			return nil, err
		}
		seeds[name], pub.Keys[name] = seed, signer.ID
	}
	pub.Roots = append(s.Roots(), pub.Keys[Review])
	return newSet(pub, seeds)
}

func ensureSeed(path string) ([]byte, error) {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return readSeed(path)
	}
	pair, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	seed, err := pair.Seed()
	if err != nil {
		return nil, err
	}
	return seed, private.WriteFile(path, fmt.Appendf(nil, "%s\n", seed))
}

// Activate makes the set the folder's current one.
func (s *Set) Activate(folder string) error {
	data, err := s.public.encode()
	if err != nil {
		return err
	}
	return private.WriteFile(filepath.Join(folder, publicFile), data)
}

// Predecessor returns a set that signs with an earlier review key that the
// keyring still trusts, if one of the folders has its seed.
func (s *Set) Predecessor(ring events.Keyring, folders ...string) (*Set, bool) {
	for pub := s.latest().public; pub.Generation >= 0; pub.Generation-- {
		for _, folder := range folders {
			seed, _ := readSeed(filepath.Join(folder, pub.fileOf(Review))) // An old seed may have been deleted.
			if signer, err := events.NewSigner(seed); err == nil && ring.Live(signer.ID, events.ReviewKey) {
				return &Set{public: s.latest().public, signers: map[Name]*events.Signer{Review: signer}}, true
			}
		}
	}
	return nil, false
}

// ReadRoots reads the pinned keys from a copy of a deployment's public file.
func ReadRoots(path string) ([]string, error) {
	pub, err := readPublicFile(path)
	if err == nil && len(pub.Roots) == 0 {
		err = fmt.Errorf("%s pins no root of trust; name a copy of keys/%s", path, publicFile)
	}
	return pub.Roots, err
}

// PublicFile is where a key folder lists its public keys.
func PublicFile(folder string) string { return filepath.Join(folder, publicFile) }
