// Package private writes files that only their owner can read. A write is
// durable when it returns, and a crash leaves all of it or none.
package private

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile makes or replaces a file, and any folders above it.
func WriteFile(path string, data []byte) error {
	return publish(path, func(staged string) error { return create(staged, data) })
}

// WriteFolder makes a folder with these files. The folder must be missing or empty.
func WriteFolder(path string, files map[string][]byte) error {
	return publish(path, func(staged string) error {
		err := os.Mkdir(staged, 0o700)
		for name, data := range files {
			err = errors.Join(err, create(filepath.Join(staged, name), data))
		}
		if removeErr := os.Remove(path); !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr)
		}
		return errors.Join(err, syncFolder(staged))
	})
}

func publish(path string, build func(staged string) error) error {
	parent := filepath.Dir(filepath.Clean(path))
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	temp, err := os.MkdirTemp(parent, ".new-")
	if err != nil {
		return err
	}
	staged := filepath.Join(temp, "content")
	if err = build(staged); err == nil {
		err = os.Rename(staged, path)
	}
	return errors.Join(err, os.RemoveAll(temp), syncFolder(parent))
}

func create(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
