package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const lockFile = "serve.lock"

// ErrLocked means that an embedded server is using the folder.
var ErrLocked = errors.New("another `countersign serve`")

// Lock keeps a second embedded server off the store. The system drops the lock when the process dies.
func Lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%w is using %s; stop it, or choose another --dir", ErrLocked, dir)
	}
	return func() { _ = lock.Unlock() }, nil
}

// EverLocked reports whether an embedded server has ever run on the folder.
func EverLocked(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, lockFile))
	return err == nil
}
