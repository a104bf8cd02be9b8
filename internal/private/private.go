// Package private writes files that only their owner can read. A write is
// durable when it returns, and a crash leaves all of it or none.
package private

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile makes or replaces a file, and any folders above it.
func WriteFile(path string, data []byte) error {
	return Stream(path, content(data))
}

// Stream is WriteFile for content that is too large to hold. If write fails, no file is made.
func Stream(path string, write func(io.Writer) error) error {
	return publish(path, func(staged string) error { return create(staged, write) })
}

func content(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// WriteFolder makes a folder with these files. The folder must be missing or empty.
func WriteFolder(path string, files map[string][]byte) error {
	return publish(path, func(staged string) error {
		err := os.Mkdir(staged, 0o700)
		for name, data := range files {
			err = errors.Join(err, create(filepath.Join(staged, name), content(data)))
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

func create(path string, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Sync(), f.Close())
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
