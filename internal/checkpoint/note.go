package checkpoint

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nkeys"
	"golang.org/x/mod/sumdb/note"

	"countersign.example/countersign/events"
)

const originPrefix = "countersign/"

// ErrInvalid means that a checkpoint is malformed or not signed by a trusted key.
var ErrInvalid = errors.New("the checkpoint is not valid")

// Checkpoint is what a note says of one tenant's log.
type Checkpoint struct {
	Tenant string `json:"-"`
	Tree
	Time time.Time `json:"time"`
	// Last is the last event that the tree holds, by which a log is recognised without reading all of it.
	Last Anchor `json:"last"`
	// Gone is how many sequences may be empty, because a marker or a recovery accounts for them.
	Gone uint64 `json:"gone"`
	// Recovery is the start of the latest recovery that was known when the log was checked.
	Recovery time.Time `json:"recovery,omitzero"`
	// Export is set in the note that ends an export, and digests all that comes before it.
	Export events.Digest `json:"export,omitzero"`
}

// Anchor is one stored message.
type Anchor struct {
	Subject string `json:"subject"`
	events.Link
}

func verifier(origin, key string) (note.Verifier, error) {
	public, err := nkeys.Decode(nkeys.Prefix(key), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%q is not a public nkey", key)
	}
	encoded, err := note.NewEd25519VerifierKey(origin, public)
	if err != nil {
		return nil, err
	}
	return note.NewVerifier(encoded)
}

// noteSigner lets a review key sign notes. A note is never valid as an event, nor an event as a note.
type noteSigner struct {
	note.Verifier
	signer *events.Signer
}

func (s noteSigner) Sign(text []byte) ([]byte, error) {
	_, signature, _ := strings.Cut(s.signer.Sign(text), ".")
	return base64.RawURLEncoding.DecodeString(signature)
}

// Sign returns the note: origin, size and root as transparency logs write them, and one line of JSON.
func (c Checkpoint) Sign(signer *events.Signer) ([]byte, error) {
	origin := originPrefix + c.Tenant
	v, err := verifier(origin, signer.ID)
	if err != nil {
		return nil, err
	}
	details, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n%s\n", origin, c.Size, c.Root(), details)}, noteSigner{v, signer})
}

// Peek reads a note and checks no signature.
func Peek(signed []byte) (Checkpoint, error) {
	var c Checkpoint
	malformed := fmt.Errorf("%w: it is not a checkpoint's note, or it has been edited", ErrInvalid)
	lines := strings.Split(string(signed), "\n")
	if len(lines) < 5 || lines[4] != "" || json.Unmarshal([]byte(lines[3]), &c) != nil {
		return c, malformed
	}
	var err error
	c.Tenant = strings.TrimPrefix(lines[0], originPrefix)
	if c.Size, err = strconv.ParseUint(lines[1], 10, 62); err != nil || events.CheckName(c.Tenant) != nil || c.Root().String() != lines[2] {
		return c, malformed
	}
	return c, nil
}

// Open reads a note about the tenant that one of these public keys has signed.
func Open(signed []byte, tenant string, keys []string) (Checkpoint, error) {
	c, err := Peek(signed)
	if err != nil {
		return Checkpoint{}, err
	}
	if c.Tenant != tenant {
		return Checkpoint{}, fmt.Errorf("%w: it is of tenant %s, not %s", ErrInvalid, c.Tenant, tenant)
	}
	for _, key := range keys {
		v, err := verifier(originPrefix+tenant, key)
		if err != nil {
			return Checkpoint{}, err
		}
		if _, err := note.Open(signed, note.VerifierList(v)); err == nil {
			return c, nil
		}
	}
	return Checkpoint{}, fmt.Errorf("%w: no trusted key has signed it", ErrInvalid)
}
