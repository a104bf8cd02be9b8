package checkpoint

import (
	"bytes"
	"context"
	"errors"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/store"
	"countersign.example/countersign/internal/stream"
)

// window bounds the erased events whose hashes are in memory at once. Each further window costs a pass over the rest of the log.
const window = 1 << 20

var purgedType = []byte(events.TypePrefix + events.TypeOf(events.Purged{}) + `"`)

// mayBeMarker spares the decoding of nearly every event.
func mayBeMarker(s events.Stored) bool { return bytes.Contains(s.Data, purgedType) }

// erasedBy lists what a message erases, if it is a genuine purge marker.
func erasedBy(ctx context.Context, t *store.Tenant, s events.Stored) ([]events.Link, error) {
	if !mayBeMarker(s) {
		return nil, nil
	}
	r, err := t.Verify(ctx, s)
	if errors.Is(err, events.ErrCorrupt) {
		return nil, nil
	}
	marker, _ := r.Event.(events.Purged)
	return marker.Erased, err
}

// Slot is one sequence of a log. A purged event has a hash and no data, and a lost one has neither.
type Slot struct {
	events.Stored
	Hash events.Digest
}

// Walker reads a log sequence by sequence, and fills each gap from the purge marker that comes after it.
type Walker struct {
	Tenant *store.Tenant
	// Thorough also leaves out the events that a purge has marked and not yet erased.
	Thorough bool

	erased map[uint64]events.Digest
	// erased is complete for the sequences up to until, as far as markers up to scanned tell.
	until, scanned uint64
}

// Walk visits each sequence after one and up to another.
func (w *Walker) Walk(ctx context.Context, after, upTo uint64, visit func(Slot) error) error {
	fill := func(before uint64) error {
		for fresh := false; after+1 < before; after++ {
			seq := after + 1
			// The event was gone when it was read, so its marker is in the log by now.
			if seq > w.until || (w.erased[seq] == "" && !fresh) {
				if err := w.scan(ctx, seq); err != nil {
					return err
				}
				fresh = true
			}
			if err := visit(Slot{Stored: events.Stored{Seq: seq}, Hash: w.erased[seq]}); err != nil {
				return err
			}
		}
		return nil
	}
	// A scan takes longer than the server lets a consumer sit idle, so the reading starts afresh after one.
	for after < upTo {
		if w.Thorough && after >= w.until {
			if err := w.scan(ctx, after+1); err != nil {
				return err
			}
		}
		next := upTo + 1
		err := w.Tenant.Log().Read(ctx, after, func(chunk []events.Stored) error {
			for _, s := range chunk {
				if s.Seq > upTo {
					return stream.ErrStop
				}
				for ; after+1 < s.Seq && w.erased[after+1] != ""; after++ {
					if err := visit(Slot{Stored: events.Stored{Seq: after + 1}, Hash: w.erased[after+1]}); err != nil {
						return err
					}
				}
				if after+1 < s.Seq || (w.Thorough && s.Seq > w.until) {
					next = s.Seq
					return stream.ErrStop
				}
				slot := Slot{Stored: s, Hash: events.Sum(s.Data)}
				if w.Thorough && w.erased[s.Seq] == slot.Hash {
					slot.Stored = events.Stored{Seq: s.Seq}
				}
				if err := visit(slot); err != nil {
					return err
				}
				after = s.Seq
			}
			if after == upTo {
				return stream.ErrStop
			}
			return nil
		})
		if err = errors.Join(err, ctx.Err()); err == nil {
			err = fill(next)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scan reads the markers that it has not read yet, for the window that holds seq.
func (w *Walker) scan(ctx context.Context, seq uint64) error {
	if seq > w.until {
		w.erased, w.until, w.scanned = map[uint64]events.Digest{}, seq+window, seq-1
	}
	end, err := w.Tenant.Log().LastSeq(ctx)
	if err != nil || end <= w.scanned {
		return err
	}
	return w.Tenant.Log().Read(ctx, w.scanned, func(chunk []events.Stored) error {
		for _, s := range chunk {
			links, err := erasedBy(ctx, w.Tenant, s)
			if err != nil {
				return err
			}
			for _, link := range links {
				if link.Seq >= seq && link.Seq <= w.until {
					w.erased[link.Seq] = link.Hash
				}
			}
			w.scanned = s.Seq
		}
		if w.scanned >= end {
			return stream.ErrStop
		}
		return nil
	})
}
