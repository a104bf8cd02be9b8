package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/rollcall"
	"countersign.example/countersign/internal/stream"
)

// Restore loads a backup's logs, or one tenant's, into a server that lacks them,
// and leaves each in recovery mode. It replaces no log and no key.
func Restore(ctx context.Context, o Options, folder, only string) (Manifest, error) {
	m, err := readManifest(folder, only)
	if err != nil {
		return m, err
	}
	if _, err := keys.Load(keys.Folder(o.Dir)); errors.Is(err, keys.ErrNoKeys) {
		if err := copySecrets(folder, o.Dir); err != nil {
			return m, fmt.Errorf("%s has no keys, and none can be taken from the backup (%w); put the deployment's key folder there", o.Dir, err)
		}
	}
	s, err := Open(o)
	if err != nil {
		return m, err
	}
	defer s.Close()
	if err := s.checkRestorable(ctx, m); err != nil {
		return m, err
	}
	for _, saved := range m.Logs {
		if err := s.restore(ctx, folder, saved); err != nil {
			return m, fmt.Errorf("restore tenant %s: %w", saved.Tenant, err)
		}
	}
	return m, nil
}

func readManifest(folder, only string) (m Manifest, err error) {
	path := filepath.Join(folder, manifestFile)
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return m, fmt.Errorf("%s is missing, so this is no complete backup; name a folder that `countersign backup` wrote", path)
	case err != nil:
		return m, err
	case json.Unmarshal(data, &m) != nil || len(m.Logs) == 0:
		return m, fmt.Errorf("%s is damaged; use another backup", path)
	case m.Format > events.Format:
		return m, fmt.Errorf("%s: %w", path, events.ErrNewerFormat)
	}
	if m.Logs = slices.DeleteFunc(m.Logs, func(l SavedLog) bool { return only != "" && l.Tenant != only }); len(m.Logs) == 0 {
		return m, fmt.Errorf("the backup holds no tenant %s", only)
	}
	for _, saved := range m.Logs {
		if events.CheckName(saved.Tenant) != nil || saved.Stream.Config == nil {
			return m, fmt.Errorf("%s is damaged; use another backup", path)
		}
		digest, _, err := digestFile(saved.path(folder))
		if err != nil {
			return m, err
		}
		if digest != saved.SHA256 {
			return m, fmt.Errorf("%s has changed since the backup was made; use another backup", saved.path(folder))
		}
	}
	return m, nil
}

func (s *Session) checkRestorable(ctx context.Context, m Manifest) error {
	if s.keys.Roots()[0] != m.Root {
		return fmt.Errorf("%s holds the keys of another deployment; restore into a new data folder", s.Dir)
	}
	names, err := s.tenantNames(ctx)
	if err != nil {
		return err
	}
	for _, saved := range m.Logs {
		if slices.Contains(names, saved.Tenant) {
			return fmt.Errorf("the server already holds a log of tenant %s, and a log is never overwritten; "+
				"stop the server and move its store folder aside, or choose another tenant with --tenant", saved.Tenant)
		}
	}
	if s.stopped {
		return nil
	}
	running, err := rollcall.Call(ctx, s.conn)
	if len(running) > 0 {
		return fmt.Errorf("these would act on the log before it is in recovery mode; stop them first: %s", describe(running))
	}
	return err
}

func (s *Session) restore(ctx context.Context, folder string, saved SavedLog) error {
	f, err := os.Open(saved.path(folder))
	if err != nil {
		return err
	}
	defer f.Close()
	js, err := jetstream.New(s.conn)
	if err != nil {
		return err
	}
	// An index that outlived its log describes lost events.
	if err := js.DeleteKeyValue(ctx, index.BucketPrefix+saved.Tenant); err != nil && !errors.Is(err, jetstream.ErrBucketNotFound) {
		return err
	}
	if err := s.Checkpoints().MarkRestored(saved.Tenant); err != nil {
		return err
	}
	saved.Stream.Config["num_replicas"] = jsontext.Value(strconv.Itoa(max(s.Config.NATS.Replicas, 1)))
	if err := s.upload(ctx, eventlog.StreamPrefix+saved.Tenant, saved.Stream, f, saved.Bytes); err != nil {
		return err
	}
	// A replicated stream has yet to elect its leader.
	t, err := s.Tenant(ctx, saved.Tenant)
	for retry := (stream.Retry{Patience: electionPatience}); err != nil && !errors.Is(err, events.ErrCorrupt) && retry.Wait(ctx); {
		t, err = s.Tenant(ctx, saved.Tenant)
	}
	if err != nil {
		return err
	}
	// The keys may have been rotated since the backup, and their revocation lost with the rest.
	if err := s.trust(ctx, t, s.keys, keys.Folder(folder)); err != nil {
		return err
	}
	if err := s.revokeEarlier(ctx, t); err != nil {
		return err
	}
	return checkpoint.NewKeeper(s.Store, s.Checkpoints()).CheckTenant(ctx, t)
}

const electionPatience = 30 * time.Second
