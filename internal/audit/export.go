// Package audit gives a tenant's log to someone outside the deployment, and lets
// them check it with public keys and a checkpoint alone.
//
// An export has one line for each sequence of the log. What is purged, past
// retention or denied export appears only as its hash, so the Merkle root is that
// of the checkpoints. A signed note at the end covers every byte before it.
package audit

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/store"
)

// Progress is told how far a long step has come.
type Progress = func(step string, done, total uint64)

// header is an export's first line.
type header struct {
	Format int    `json:"countersign_audit"`
	Tenant string `json:"tenant"`
	Size   uint64 `json:"size"`
	// Checkpoint is the deployment's latest when the export began.
	Checkpoint string `json:"checkpoint,omitzero"`
}

// entry is the line of one sequence. With neither an event nor a hash, the event is lost.
type entry struct {
	Seq       uint64         `json:"seq"`
	Purged    events.Digest  `json:"purged,omitzero"`
	Withheld  events.Digest  `json:"withheld,omitzero"`
	Subject   string         `json:"subject,omitzero"`
	Signature string         `json:"signature,omitzero"`
	After     *uint64        `json:"after,omitzero"`
	Data      []byte         `json:"data,omitzero"`
	Event     jsontext.Value `json:"event,omitzero"`
}

// trailer is an export's last line.
type trailer struct {
	Note string `json:"note"`
}

// Counts says what an export holds.
type Counts struct {
	Tenant   string `json:"tenant"`
	Events   uint64 `json:"events"`
	Purged   uint64 `json:"purged"`
	Withheld uint64 `json:"withheld"`
	Lost     uint64 `json:"lost"`
}

func (c *Counts) add(e entry) {
	switch {
	case e.Subject != "":
		c.Events++
	case e.Purged != "":
		c.Purged++
	case e.Withheld != "":
		c.Withheld++
	default:
		c.Lost++
	}
}

func digestOf(h hash.Hash) events.Digest {
	return events.Digest("sha256:" + hex.EncodeToString(h.Sum(nil)))
}

// Source is a tenant's log, as the holder of the review key reads it.
type Source struct {
	Tenant      *store.Tenant
	Signer      *events.Signer
	Checkpoints checkpoint.Folder
	Now         time.Time
	Progress    Progress
}

// Export writes the log as it stands. It does not judge the log: that is for Verify.
func (s Source) Export(ctx context.Context, w io.Writer) (Counts, error) {
	counts := Counts{Tenant: s.Tenant.Name()}
	latest, err := s.Checkpoints.Read(counts.Tenant) // Before the log's end is read, so that it is not ahead.
	if err != nil {
		return counts, err
	}
	end, err := s.Tenant.Log().LastSeq(ctx)
	if err != nil {
		return counts, err
	}
	hidden, err := s.findHidden(ctx, end)
	if err != nil {
		return counts, err
	}
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), 1<<20)
	if err := writeLine(out, header{events.Format, counts.Tenant, end, string(latest)}); err != nil {
		return counts, err
	}
	closing := checkpoint.Checkpoint{Tenant: counts.Tenant, Time: s.Now}
	walker := checkpoint.Walker{Tenant: s.Tenant, Thorough: true}
	err = walker.Walk(ctx, 0, end, func(slot checkpoint.Slot) error {
		e := entry{Seq: slot.Seq}
		switch {
		case slot.Marker > end, slot.Subject != "" && hidden.covers(slot.Subject) && !s.isMarker(ctx, slot.Stored):
			e.Withheld = slot.Hash
		case slot.Subject == "":
			e.Purged = slot.Hash
		default:
			e.Subject, e.Signature, e.After, e.Data = slot.Subject, slot.Signature, slot.After, slot.Data
		}
		closing.Add(slot.Hash)
		counts.add(e)
		s.Progress("events exported", slot.Seq, end)
		return writeEntry(out, e)
	})
	if err == nil {
		err = out.Flush()
	}
	if err != nil {
		return counts, err
	}
	closing.Export = digestOf(sum)
	signed, err := closing.Sign(s.Signer)
	if err != nil {
		return counts, err
	}
	return counts, writeLine(w, trailer{string(signed)})
}

// isMarker picks out what is exported even from a hidden operation: it has no content, and accounts for the purged lines.
func (s Source) isMarker(ctx context.Context, stored events.Stored) bool {
	erased, _ := checkpoint.ErasedBy(ctx, s.Tenant, stored) // The walker has read it already.
	return len(erased) > 0
}

func writeLine[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = w.Write(append(data, '\n'))
	}
	return err
}

// writeEntry puts the signed bytes in the line as they are, which no encoder promises. Only junk needs base64.
func writeEntry(w *bufio.Writer, e entry) error {
	data := jsontext.Value(e.Data)
	if len(data) == 0 || data[0] != '{' || data[len(data)-1] != '}' || bytes.ContainsAny(data, "\r\n") || !data.IsValid() {
		return writeLine(w, e)
	}
	e.Data = nil
	start, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(append(append(start[:len(start)-1], `,"event":`...), data...), "}\n"...))
	return err
}
