package audit

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/journal"
)

// mayBeDecision spares the checking of the events that make up most of a log.
func mayBeDecision(s events.Stored) bool {
	return slices.ContainsFunc(decisionTypes, func(name []byte) bool { return bytes.Contains(s.Data, name) })
}

var decisionTypes = func() (names [][]byte) {
	for _, e := range journal.Decisions {
		names = append(names, []byte(events.TypePrefix+events.TypeOf(e)))
	}
	return names
}()

// JournalReport counts what a sync of every operation found.
type JournalReport struct {
	journal.Synced
	// Conflicts are the files that were refused, and left as they are.
	Conflicts []string `json:"conflicts"`
}

// SyncJournal brings the journal of every operation with a decision up to date.
func (s Source) SyncJournal(ctx context.Context, folder journal.Folder) (report JournalReport, err error) {
	end, err := s.Tenant.Log().LastSeq(ctx)
	if err != nil {
		return report, err
	}
	err = s.read(ctx, "events read", end, func(stored events.Stored) error {
		if !mayBeDecision(stored) {
			return nil
		}
		r, err := s.Tenant.Verify(ctx, stored)
		if _, decided := journal.DecisionOf(r.Event); err != nil || !decided {
			return unlessCorrupt(err)
		}
		// Each operation is synced once, at its first decision, with no list of those already done.
		history, err := s.Tenant.History(ctx, r.Address)
		if err != nil {
			return unlessCorrupt(err)
		}
		if records, err := journal.Records(history); err != nil || len(records) == 0 || records[0].AuditID != r.AuditID() {
			return err
		}
		synced, err := folder.Sync(ctx, s.Tenant, r.Address)
		report.Reused, report.Added = report.Reused+synced.Reused, report.Added+synced.Added
		if errors.Is(err, journal.ErrConflict) {
			report.Conflicts, err = append(report.Conflicts, err.Error()), nil
		}
		return err
	})
	return report, err
}
