package events

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nats-io/nkeys"
)

// KeyUse separates the key that records people's decisions from the key that
// records calls, so that a worker cannot forge a vote.
type KeyUse string

// The two uses of a signing key.
const (
	ReviewKey KeyUse = "review"
	LedgerKey KeyUse = "ledger"
)

// Signer signs events. Its ID is its public nkey.
type Signer struct {
	ID string
	// nkeys would derive this again for every signature.
	private ed25519.PrivateKey
}

// NewSigner makes a signer from an nkeys seed.
func NewSigner(seed []byte) (*Signer, error) {
	prefix, raw, err := nkeys.DecodeSeed(seed)
	if err != nil {
		return nil, err
	}
	if len(raw) != ed25519.SeedSize {
		return nil, nkeys.ErrInvalidSeedLen
	}
	private := ed25519.NewKeyFromSeed(raw)
	id, err := nkeys.Encode(prefix, private[ed25519.SeedSize:])
	return &Signer{ID: string(id), private: private}, err
}

// Sign returns "<key ID>.<base64url signature>".
func (s *Signer) Sign(data []byte) string {
	return s.ID + "." + base64.RawURLEncoding.EncodeToString(ed25519.Sign(s.private, data))
}

// Key is a public key and the part of the stream in which it is valid.
type Key struct {
	Use KeyUse
	// RevokedSeq is zero while the key is live.
	AddedSeq, RevokedSeq uint64
	public               ed25519.PublicKey
}

// Keyring holds a tenant's public keys by ID. Its methods never change it.
type Keyring map[string]Key

// With returns a keyring in which the key is valid after seq.
func (k Keyring) With(id string, use KeyUse, seq uint64) (Keyring, error) {
	public, err := nkeys.Decode(nkeys.Prefix(id), []byte(id))
	switch {
	case err != nil || !nkeys.IsValidPublicKey(id) || len(public) != ed25519.PublicKeySize:
		return nil, fmt.Errorf("%q is not a public nkey", id)
	case use != ReviewKey && use != LedgerKey:
		return nil, fmt.Errorf("%q is not a use of a key", use)
	}
	for _, other := range k {
		if other.public.Equal(ed25519.PublicKey(public)) {
			return nil, errors.New("the key is already in the keyring; every key needs its own seed")
		}
	}
	next := Keyring{id: {Use: use, AddedSeq: seq, public: public}}
	maps.Copy(next, k)
	return next, nil
}

// Without returns a keyring in which the key signs nothing after seq.
func (k Keyring) Without(id string, seq uint64) (Keyring, error) {
	key, ok := k[id]
	if !ok || key.RevokedSeq != 0 {
		return nil, fmt.Errorf("%q is not a live key", id)
	}
	key.RevokedSeq = seq
	next := maps.Clone(k)
	next[id] = key
	return next, nil
}

// Live reports whether the key may sign new events of this use.
func (k Keyring) Live(id string, use KeyUse) bool {
	key, ok := k[id]
	return ok && key.Use == use && key.RevokedSeq == 0
}

// Admits checks that the key which a signature names was valid at seq.
func (k Keyring) Admits(signature string, seq uint64) (Key, error) {
	id, _, _ := strings.Cut(signature, ".")
	key, ok := k[id]
	switch {
	case !ok || seq <= key.AddedSeq:
		return Key{}, Corrupt("its key is not trusted")
	case key.RevokedSeq != 0 && seq > key.RevokedSeq:
		return Key{}, Corrupt("its key was revoked")
	}
	return key, nil
}

// Verify checks a signature from Signer.Sign.
func (k Key) Verify(data []byte, signature string) error {
	_, encoded, _ := strings.Cut(signature, ".")
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	// Even the strict decoder skips line breaks, which would give one signature several forms.
	if err != nil || strings.ContainsAny(encoded, "\r\n") || !ed25519.Verify(k.public, data, raw) {
		return Corrupt("its signature is wrong")
	}
	return nil
}
