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

	"countersign.example/countersign/api"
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

// EnsureKey is EnsureCredentials for a principal's file in a data folder.
func EnsureKey(dir string, scope events.Scope, name string) (string, error) {
	key, _, err := EnsureCredentials(CredentialsFile(dir, scope, name), api.Caller{Scope: scope, Name: name})
	return key, err
}

// EnsureCredentials returns the public key in a credentials file, which it first
// writes if there is none. A second try after a crash therefore registers the same key.
func EnsureCredentials(file string, caller api.Caller) (key string, made bool, err error) {
	credentials, err := client.ReadCredentials(file)
	if err == nil && credentials.Caller != caller {
		return "", false, fmt.Errorf("%s holds the credentials of %s", file, credentials.Name)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return credentials.PublicKey, false, err
	}
	if credentials, err = client.NewCredentials(caller.Scope, caller.Name); err != nil {
		return "", false, err
	}
	content, err := credentials.Encode()
	if err != nil {
		return "", false, err
	}
	return credentials.PublicKey, true, private.WriteFile(file, content)
}
