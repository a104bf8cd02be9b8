package checkpoint

import (
	"bytes"
	"cmp"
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

// ErasedBy lists what a message erases, if it is a genuine purge marker.
func ErasedBy(ctx context.Context, t *store.Tenant, s events.Stored) ([]events.Link, error) {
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
	// Marker is the sequence of the marker that purged the event.
	Marker uint64
}

type erasure struct {
	hash   events.Digest
	marker uint64
}

// Walker reads a log sequence by sequence, and fills each gap from the purge marker that comes after it.
type Walker struct {
	Tenant *store.Tenant
	// Thorough also leaves out the events that a purge has marked and not yet erased.
	Thorough bool

	erased map[uint64]erasure
	// erased is complete for the sequences up to until, as far as markers up to scanned tell.
	until, scanned uint64

	at    uint64
	visit func(Slot) error
}

// Walk visits each sequence after one and up to another.
func (w *Walker) Walk(ctx context.Context, after, upTo uint64, visit func(Slot) error) error {
	w.at, w.visit = after, visit
	// A scan takes longer than the server lets a consumer sit idle, so the reading starts afresh after one.
	for w.at < upTo {
		if w.Thorough && w.at >= w.until {
			if err := w.scan(ctx, w.at+1); err != nil {
				return err
			}
		}
		next, err := w.read(ctx, upTo)
		if err == nil {
			err = w.fill(ctx, next)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read goes on until it needs a scan, and returns the next sequence that holds a message.
func (w *Walker) read(ctx context.Context, upTo uint64) (next uint64, err error) {
	next = upTo + 1
	err = w.Tenant.Log().Read(ctx, w.at, func(chunk []events.Stored) error {
		for _, s := range chunk {
			for w.at+1 < min(s.Seq, next) && w.erased[w.at+1].marker != 0 {
				if err := w.step(events.Stored{}); err != nil {
					return err
				}
			}
			if s.Seq > upTo || w.at+1 < s.Seq || (w.Thorough && s.Seq > w.until) {
				next = min(s.Seq, next)
				return stream.ErrStop
			}
			if err := w.step(s); err != nil {
				return err
			}
		}
		return nil
	})
	return next, errors.Join(err, ctx.Err())
}

// fill visits the empty sequences before another.
func (w *Walker) fill(ctx context.Context, before uint64) error {
	for fresh := false; w.at+1 < before; {
		// The event was gone when it was read, so its marker is in the log by now.
		if seq := w.at + 1; seq > w.until || (w.erased[seq].marker == 0 && !fresh) {
			if err := w.scan(ctx, seq); err != nil {
				return err
			}
			fresh = true
		}
		if w.erased[w.at+1].marker == 0 {
			// A tree cannot take a leaf back, so make sure that the reading did not just end early.
			if s, err := w.Tenant.Log().Get(ctx, w.at+1); err != nil || s.Seq != 0 {
				return cmp.Or(err, store.ErrUnreachable)
			}
		}
		if err := w.step(events.Stored{}); err != nil {
			return err
		}
	}
	return nil
}

// step visits the next sequence, which holds this message or none.
func (w *Walker) step(s events.Stored) error {
	w.at++
	erased := w.erased[w.at]
	if s.Seq != 0 {
		if hash := events.Sum(s.Data); !w.Thorough || hash != erased.hash {
			return w.visit(Slot{Stored: s, Hash: hash})
		}
	}
	return w.visit(Slot{Stored: events.Stored{Seq: w.at}, Hash: erased.hash, Marker: erased.marker})
}

// scan reads the markers that it has not read yet, for the window that holds seq.
func (w *Walker) scan(ctx context.Context, seq uint64) error {
	if seq > w.until {
		w.erased, w.until, w.scanned = map[uint64]erasure{}, seq+window, seq-1
	}
	end, err := w.Tenant.Log().LastSeq(ctx)
	if err == nil && end < seq {
		err = store.ErrUnreachable // A deposed leader has answered.
	}
	if err != nil || end <= w.scanned {
		return err
	}
	return w.Tenant.Log().Read(ctx, w.scanned, func(chunk []events.Stored) error {
		for _, s := range chunk {
			links, err := ErasedBy(ctx, w.Tenant, s)
			if err != nil {
				return err
			}
			for _, link := range links {
				if link.Seq >= seq && link.Seq <= w.until {
					w.erased[link.Seq] = erasure{link.Hash, s.Seq}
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
