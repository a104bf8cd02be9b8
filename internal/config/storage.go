package config

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"

	"github.com/dustin/go-humanize"
)

// Storage bounds the store.
type Storage struct {
	// Limit bounds what one server stores.
	Limit Size `yaml:"limit"`
	// Folder is on the disk of a server that is not embedded.
	Folder string `yaml:"folder"`
}

// Audit names the folders, outside NATS, that hold evidence about the log.
type Audit struct {
	Checkpoints string `yaml:"checkpoints"`
	Journal     string `yaml:"journal"`
}

// Size is a number of bytes.
type Size int64

// minSize also catches a number whose unit was forgotten.
const minSize = 1_000_000

// UnmarshalText reads a size such as 20GB or 512MiB.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library drops a comma, which would read 1,5GB as 15GB.
	if err != nil || n < minSize || n > math.MaxInt64 || bytes.ContainsRune(text, ',') {
		return fmt.Errorf("%q is not a size of at least 1MB; write one like 20GB or 512MiB", text)
	}
	*s = Size(n)
	return nil
}

// Folders are where a deployment keeps its store and its evidence.
type Folders struct{ Store, Checkpoints, Journal string }

// Folders resolves the config's folders against its own, and puts those that it leaves out in the data folder.
func (c *Config) Folders(dataDir string) Folders {
	resolve := func(named, fallback string) string {
		if named == "" {
			return filepath.Join(dataDir, fallback)
		}
		return c.Resolve(named)
	}
	return Folders{resolve(c.Storage.Folder, "store"), resolve(c.Audit.Checkpoints, "checkpoints"), resolve(c.Audit.Journal, "journal")}
}

// Resolve reads a path as relative to the config's folder. An empty one stays empty.
func (c *Config) Resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.source.name), path)
}
