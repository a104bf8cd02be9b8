package client

import (
	"fmt"
	"os"
	"regexp"

	"github.com/nats-io/nkeys"

	"countersign.example/countersign/api"
	"countersign.example/countersign/events"
)

// Credentials are a principal's name and secret key.
type Credentials struct {
	api.Caller
	// PublicKey is what an admin registers for the principal.
	PublicKey string
	key       nkeys.KeyPair
}

// NewCredentials makes a fresh key for a principal.
func NewCredentials(scope events.Scope, name string) (Credentials, error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return Credentials{}, err
	}
	return withKey(api.Caller{Scope: scope, Name: name}, key)
}

func withKey(caller api.Caller, key nkeys.KeyPair) (Credentials, error) {
	public, err := key.PublicKey()
	return Credentials{Caller: caller, PublicKey: public, key: key}, err
}

// Encode gives the content of a credentials file, which `nats --nkey` also reads.
func (c Credentials) Encode() ([]byte, error) {
	seed, err := c.key.Seed()
	return fmt.Appendf(nil, "# countersign principal %s/%s\n%s\n", c.Scope, c.Name, seed), err
}

var (
	principalLine = regexp.MustCompile(`# countersign principal ([\w-]+)/([\w-]+)/([\w-]+)`)
	seedLine      = regexp.MustCompile(`\bSU[A-Z2-7]{56}\b`)
)

// ReadCredentials reads a credentials file.
func ReadCredentials(path string) (Credentials, error) {
	content, err := os.ReadFile(path) //nolint:gosec // The caller names its own file.
	if err != nil {
		return Credentials{}, fmt.Errorf("cannot read the credentials: %w", err)
	}
	name := principalLine.FindStringSubmatch(string(content))
	key, err := nkeys.FromSeed(seedLine.Find(content))
	if name == nil || err != nil {
		return Credentials{}, fmt.Errorf("%s is not a credentials file; `countersign principal add` writes one", path)
	}
	return withKey(api.Caller{Scope: events.Scope{Tenant: name[1], Project: name[2]}, Name: name[3]}, key)
}
