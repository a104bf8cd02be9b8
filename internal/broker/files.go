// Package broker runs and reaches the NATS server.
//
// The embedded server runs the files in deploy/nats, so it always authenticates
// and always fsyncs. Any other server is checked for both before a role uses it.
package broker

import (
	"fmt"
	"path/filepath"
	"strings"

	"countersign.example/countersign/deploy"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/private"
)

// ConfigFile is where WriteConfig puts the server's main file.
func ConfigFile(dataDir string) string { return filepath.Join(dataDir, "nats", "server.conf") }

// StoreFolder is where the embedded server keeps its streams.
func StoreFolder(dataDir string) string { return filepath.Join(dataDir, "store") }

// WriteConfig writes the server's files, with this deployment's public keys, into the data folder.
func WriteConfig(dataDir string, set *keys.Set) error {
	folder := filepath.Dir(ConfigFile(dataDir))
	for _, name := range []string{"server.conf", "accounts.conf"} {
		data, err := deploy.NATS.ReadFile("nats/" + name)
		if err == nil {
			err = private.WriteFile(filepath.Join(folder, name), data)
		}
		if err != nil {
			return err
		}
	}
	include := []byte("# Public keys for accounts.conf, written by Countersign.\n")
	for _, name := range keys.All() {
		// The server refuses a variable that nothing uses, and these three never meet it.
		if name != keys.Review && name != keys.Ledger && name != keys.Index {
			include = fmt.Appendf(include, "KEY_%s: %q\n", strings.ToUpper(strings.ReplaceAll(string(name), "-", "_")), set.ID(name))
		}
	}
	return private.WriteFile(filepath.Join(folder, "keys.conf"), include)
}
