package store

import (
	"time"

	"countersign.example/countersign/internal/index"
	"countersign.example/countersign/projections"
)

// Doubts lists, from this process's index, a project's operations that have been in doubt since a time or longer.
func (t *Tenant) Doubts(project string, since time.Time) (rows []projections.Row) {
	for _, row := range t.open.Rows(index.Selection{Project: project, InDoubtAt: since.UnixMilli()}, index.Key{}) {
		rows = append(rows, row)
	}
	return rows
}
