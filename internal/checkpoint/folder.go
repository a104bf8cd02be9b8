package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"countersign.example/countersign/internal/private"
)

// Folder keeps each tenant's latest checkpoint, the first of each day, and the last before each recovery.
type Folder string

// Latest is the path of a tenant's latest checkpoint.
func (f Folder) Latest(tenant string) string { return f.path(tenant, "latest.note") }

func (f Folder) path(tenant, name string) string { return filepath.Join(string(f), tenant, name) }

// Read returns a tenant's latest note, or nil if there is none.
func (f Folder) Read(tenant string) ([]byte, error) {
	signed, err := os.ReadFile(f.Latest(tenant))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return signed, err
}

// Load returns a tenant's latest checkpoint, or an empty one if there is none.
func (f Folder) Load(tenant string, keys []string) (Checkpoint, error) {
	signed, err := f.Read(tenant)
	if err != nil || signed == nil {
		return Checkpoint{Tenant: tenant}, err
	}
	c, err := Open(signed, tenant, keys)
	if err != nil {
		return Checkpoint{Tenant: tenant}, fmt.Errorf("%s: %w", f.Latest(tenant), err)
	}
	return c, nil
}

func (f Folder) write(tenant string, signed []byte, now time.Time) error {
	err := private.WriteFile(f.Latest(tenant), signed)
	if daily := f.path(tenant, now.Format(time.DateOnly)+".note"); err == nil && !exists(daily) {
		err = private.WriteFile(daily, signed)
	}
	if err != nil {
		return fmt.Errorf("cannot write a checkpoint: %w; name a writable folder in audit.checkpoints", err)
	}
	return nil
}

// supersede keeps the evidence of what the log held before a loss.
func (f Folder) supersede(tenant string, now time.Time) error {
	signed, err := f.Read(tenant)
	if err != nil || signed == nil {
		return err
	}
	return private.WriteFile(f.path(tenant, "before-recovery-"+now.Format("20060102T150405.000Z")+".note"), signed)
}

// MarkRestored makes the next check of the tenant start a recovery, even if the restore is cut short.
func (f Folder) MarkRestored(tenant string) error { return private.WriteFile(f.restored(tenant), nil) }

func (f Folder) restored(tenant string) string { return f.path(tenant, "restored") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
