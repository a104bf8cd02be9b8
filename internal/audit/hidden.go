package audit

import (
	"bytes"
	"context"
	"errors"
	"time"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/stream"
	"countersign.example/countersign/policy"
)

// hidden holds the operations whose content may not leave the deployment.
type hidden struct {
	control *policy.Control
	// lapsed are past retention and not purged.
	lapsed map[string]bool
}

func (h hidden) covers(subject string) bool {
	address, err := events.ParseSubject(subject)
	return h.lapsed[subject] || (err == nil && h.control.Project(address.Project).Policy.Lifecycle.DenyExport)
}

// read visits every message up to a sequence.
func (s Source) read(ctx context.Context, step string, end uint64, visit func(events.Stored) error) error {
	// A visit may wait on the disk or the leader, which can cost the reader its consumer.
	for after := uint64(0); ; {
		from := after
		var failed error
		err := s.Tenant.Log().Read(ctx, after, func(chunk []events.Stored) error {
			for _, stored := range chunk {
				if stored.Seq > end {
					return stream.ErrStop
				}
				if failed = visit(stored); failed != nil {
					return failed
				}
				after = stored.Seq
				s.Progress(step, after, end)
			}
			return nil
		})
		if err == nil || failed != nil || after == from {
			return err
		}
	}
}

func (s Source) findHidden(ctx context.Context, end uint64) (h hidden, err error) {
	if h.control, err = s.Tenant.Control(ctx); err != nil {
		return h, err
	}
	h.lapsed = map[string]bool{}
	retained := []byte(`"retain_until":`)
	err = s.read(ctx, "events checked for retention", end, func(stored events.Stored) error {
		address, _ := events.ParseSubject(stored.Subject)
		rule := h.control.Project(address.Project).Policy.Lifecycle
		tombstoned := bytes.Contains(stored.Data, []byte(events.StatusTombstoned))
		if !h.lapsed[stored.Subject] && !tombstoned && (rule == policy.Lifecycle{} || rule.MaxRetention == 0 && !bytes.Contains(stored.Data, retained)) {
			return nil
		}
		r, err := s.Tenant.Verify(ctx, stored)
		switch {
		case err != nil:
			return unlessCorrupt(err)
		case s.lapsed(rule, r.Filing.Standing):
			h.lapsed[stored.Subject] = true
		default:
			delete(h.lapsed, stored.Subject)
		}
		return nil
	})
	return h, err
}

func (s Source) lapsed(rule policy.Lifecycle, standing events.Standing) bool {
	var until time.Time
	if standing.RetainUntil != 0 {
		until = time.UnixMilli(standing.RetainUntil)
	}
	deleted := standing.Status == events.StatusTombstoned && !until.IsZero() && !s.Now.Before(until)
	return !standing.Purged && standing.Shelf() != events.ShelfOpen &&
		(deleted || rule.Hides(time.UnixMicro(standing.CreatedMicro), until, s.Now))
}

// unlessCorrupt passes over junk, which decides nothing.
func unlessCorrupt(err error) error {
	if errors.Is(err, events.ErrCorrupt) {
		return nil
	}
	return err
}
