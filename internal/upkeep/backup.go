package upkeep

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/private"
)

// manifestFile is written last, so a backup without one is incomplete.
const manifestFile = "manifest.json"

// secretFolders are the parts of a data folder that the log cannot rebuild.
var secretFolders = []string{"keys", "creds"}

// Manifest describes a backup.
type Manifest struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// Root is the deployment's first public review key.
	Root string     `json:"root"`
	Logs []SavedLog `json:"logs"`
}

// SavedLog is the snapshot of one tenant's log.
type SavedLog struct {
	Tenant string      `json:"tenant"`
	SHA256 string      `json:"sha256"`
	Bytes  uint64      `json:"bytes"`
	Stream streamImage `json:"stream"`
}

func (l SavedLog) path(folder string) string { return filepath.Join(folder, l.Tenant+".snapshot") }

// Backup saves every tenant's log into a new folder, while the deployment goes on working.
func (s *Session) Backup(ctx context.Context, folder string, withKeys bool) (Manifest, error) {
	m := Manifest{Format: events.Format, Time: s.Store.Now(), Root: s.keys.Roots()[0]}
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		return m, fmt.Errorf("%s is not empty, and a backup is never overwritten; name a new folder", folder)
	}
	names, err := s.tenantNames(ctx)
	if err == nil && len(names) == 0 {
		err = errors.New("the server holds no tenant's log, so there is nothing to back up")
	}
	if err != nil {
		return m, err
	}
	for _, tenant := range names {
		saved, err := s.save(ctx, folder, tenant)
		if err != nil {
			return m, fmt.Errorf("back up tenant %s: %w", tenant, err)
		}
		m.Logs = append(m.Logs, saved)
	}
	if withKeys {
		if err := copySecrets(s.Dir, folder); err != nil {
			return m, err
		}
	}
	data, err := json.Marshal(m, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return m, err
	}
	return m, private.WriteFile(filepath.Join(folder, manifestFile), data)
}

func (s *Session) save(ctx context.Context, folder, tenant string) (SavedLog, error) {
	saved := SavedLog{Tenant: tenant}
	err := private.Stream(saved.path(folder), func(w io.Writer) (err error) {
		saved.Stream, err = s.download(ctx, eventlog.StreamPrefix+tenant, w)
		return err
	})
	if err == nil {
		saved.SHA256, saved.Bytes, err = digestFile(saved.path(folder))
	}
	return saved, err
}

func digestFile(path string) (digest string, size uint64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer f.Close()
	hash := sha256.New()
	n, err := io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), uint64(n), err //nolint:gosec // A length is not negative.
}

// copySecrets replaces no file, and copies the public file, which makes a key folder usable, last.
func copySecrets(from, to string) error {
	public, source := filepath.Join("keys", "public.json"), os.DirFS(from)
	copyOne := func(path string) error {
		if _, err := os.Stat(filepath.Join(to, path)); err == nil {
			return nil
		}
		data, err := fs.ReadFile(source, filepath.ToSlash(path))
		if err != nil {
			return err
		}
		return private.WriteFile(filepath.Join(to, path), data)
	}
	for _, folder := range secretFolders {
		err := fs.WalkDir(source, folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || filepath.FromSlash(path) == public {
				return err
			}
			return copyOne(path)
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return copyOne(public)
}
