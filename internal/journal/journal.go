// Package journal keeps people's decisions, and the denials that overrode them, in
// files outside NATS: one hash chain for each operation.
//
// A record follows from verified history alone, so a sync can be repeated anywhere.
// It holds no action, id or reason, and so may outlive a purge.
package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/private"
	"countersign.example/countersign/review"
)

// ErrConflict means that a file holds a record that the operation's history does not give.
var ErrConflict = errors.New("the journal conflicts with the log")

// Decisions has one of each type of event that DecisionOf accepts.
var Decisions = []events.Event{
	events.Approved{}, events.Rejected{}, events.Escalated{}, events.Canceled{}, events.Resolved{}, events.Released{}, events.Denied{},
}

// DecisionOf gives the act in an event, if it is a decision. A timer's or a denial's is by nobody.
func DecisionOf(event events.Event) (events.Act, bool) {
	switch e := event.(type) {
	case events.Approved:
		return e.Act, true
	case events.Rejected:
		return e.Act, true
	case events.Escalated:
		return e.Act, true
	case events.Canceled:
		return e.Act, true
	case events.Resolved:
		return e.Act, true
	case events.Released:
		return e.Act, true
	case events.Denied:
		return events.Act{Version: e.Version, Reason: strings.TrimSpace(string(e.Cause) + " " + e.Principal)}, true
	}
	return events.Act{}, false
}

// Record is one decision.
type Record struct {
	AuditID     string             `json:"audit_id"`
	Time        time.Time          `json:"time"`
	Kind        events.Type        `json:"kind"`
	Actor       string             `json:"actor,omitzero"`
	Policy      events.Pin         `json:"policy"`
	Correlation events.Correlation `json:"correlation,omitzero"`
	// Context is the hash of the event, which its links tie to the action and to all else that came before.
	Context  events.Digest `json:"context_digest"`
	Previous events.Digest `json:"previous_hash,omitzero"`
	// Hash digests the canonical JSON of the other members.
	Hash events.Digest `json:"hash,omitzero"`
}

// Records replays a history and returns the chain of its decisions.
func Records(history []events.Record) (records []Record, err error) {
	var op review.Operation
	var previous events.Digest
	for _, r := range history {
		if op, err = op.Apply(r); err != nil {
			return nil, err
		}
		act, decided := DecisionOf(r.Event)
		if !decided {
			continue
		}
		v, _ := op.Version(act.Version)
		record := Record{
			AuditID: r.AuditID(), Time: r.Time.UTC(), Kind: events.TypeOf(r.Event), Actor: act.By,
			Policy: v.Terms.Policy, Correlation: v.Correlation, Context: r.Link.Hash, Previous: previous,
		}
		if record.Hash, err = events.DigestOf(record); err != nil {
			return nil, err
		}
		records, previous = append(records, record), record.Hash
	}
	return records, nil
}

// Folder holds a file for each operation with a decision.
type Folder string

// File is the path of an operation's chain.
func (f Folder) File(a events.Address) string {
	return filepath.Join(string(f), a.Tenant, a.Project, a.Handle[:min(2, len(a.Handle))], a.Handle+".jsonl")
}

// Log gives an operation's verified history.
type Log interface {
	History(ctx context.Context, address events.Address) ([]events.Record, error)
}

// Synced counts the records that a sync found in place, and those that it wrote.
type Synced struct {
	Reused int `json:"reused"`
	Added  int `json:"added"`
}

// Sync makes an operation's decisions durable in its file. It changes nothing on a conflict.
func (f Folder) Sync(ctx context.Context, log Log, address events.Address) (Synced, error) {
	path := f.File(address)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return Synced{}, fmt.Errorf("cannot write the journal: %w", err)
	}
	// History is read under the lock, so that no file is ever ahead of it.
	lock := flock.New(filepath.Join(filepath.Dir(path), ".lock"))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return Synced{}, fmt.Errorf("cannot write the journal: %w", err)
	}
	defer func() { _ = lock.Unlock() }()
	history, err := log.History(ctx, address)
	if err != nil {
		return Synced{}, err
	}
	records, err := Records(history)
	if err != nil || len(records) == 0 { // What is left of a purged operation says nothing of its file.
		return Synced{}, err
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Synced{}, fmt.Errorf("cannot read the journal: %w", err)
	}
	var synced Synced
	rest := records
	for text := range bytes.Lines(old) {
		var kept Record
		err := json.Unmarshal(text, &kept, json.RejectUnknownMembers(true))
		i := slices.Index(rest, kept)
		if synced.Reused++; err != nil || i < 0 {
			return Synced{}, fmt.Errorf("%s:%d: %w; find out why, then move the file aside", path, synced.Reused, ErrConflict)
		}
		rest = rest[i+1:]
	}
	if synced.Added = len(records) - synced.Reused; synced.Added == 0 {
		return synced, nil
	}
	return synced, private.Stream(path, func(w io.Writer) (err error) {
		for _, r := range records {
			err = errors.Join(err, json.MarshalEncode(jsontext.NewEncoder(w), r))
		}
		return err
	})
}
