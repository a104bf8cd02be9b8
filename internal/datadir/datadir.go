// Package datadir is what a local server and the CLI share through a data
// folder: where the server listens, and the principals' credentials.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/private"
)

const addressFile = "address.json"

// Address holds the URLs at which a server was last started.
type Address struct {
	NATS string `json:"nats"`
	HTTP string `json:"http"`
}

// WriteAddress records where the server listens.
func WriteAddress(dir string, address Address) error {
	data, err := json.Marshal(address)
	if err != nil {
		return err
	}
	return private.WriteFile(filepath.Join(dir, addressFile), append(data, '\n'))
}

// ReadAddress tells where the folder's server listens, or last listened.
func ReadAddress(dir string) (Address, error) {
	var address Address
	path := filepath.Join(dir, addressFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return address, fmt.Errorf("no server has run in %s; start `countersign serve`, or name its folder with --dir", dir)
	}
	if err == nil {
		err = json.Unmarshal(data, &address)
	}
	if err != nil {
		return address, fmt.Errorf("%s: %w", path, err)
	}
	return address, nil
}

// CredentialsFile is where the folder keeps a principal's credentials.
func CredentialsFile(dir string, scope events.Scope, name string) string {
	return filepath.Join(dir, "creds", scope.Tenant, scope.Project, name+".nk")
}

// EnsureCredentials reads a principal's credentials, or makes them. Call it before
// the key is registered, so that a crash cannot leave a key that nobody holds.
func EnsureCredentials(dir string, scope events.Scope, name string) (client.Credentials, error) {
	path := CredentialsFile(dir, scope, name)
	credentials, err := client.ReadCredentials(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return credentials, err
	}
	if credentials, err = client.NewCredentials(scope, name); err != nil {
		return credentials, err
	}
	data, err := credentials.Encode()
	if err != nil {
		return credentials, err
	}
	return credentials, private.WriteFile(path, data)
}
