package targets_test

import (
	"testing"

	"countersign.example/countersign/connectors/conformance"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/targettest"
)

func TestTheLinkToPostgresIsCutAtCommit(t *testing.T) {
	t.Parallel()
	server := targettest.StartPostgres(t)
	cut := func(t *testing.T, fault conformance.Fault, timeout string) (system, *targettest.Books) {
		books := server.Books(t)
		books.Inject(fault)
		s := start(t, "timeout: "+timeout+", lag: 0s, backoff: 50ms, dedupe_window: 1h, postgres: "+books.Config())
		s.propose("job", "c", refund)
		return s, books
	}
	foundLater := tally{events.StatusCompleted, "unknown_outcome", 1}

	t.Run("the commit arrives", func(t *testing.T) {
		s, books := cut(t, conformance.LoseAnswer, "30s")
		s.expect(s.verified("c"), books.Count, foundLater)
	})
	t.Run("the commit arrives late", func(t *testing.T) {
		s, books := cut(t, targettest.DelayCommit, "30s")
		s.verdict("c", "in_flight")
		books.Deliver()
		s.expect(s.verified("c"), books.Count, foundLater)
	})
	t.Run("the commit is lost", func(t *testing.T) {
		s, books := cut(t, targettest.LoseCommit, "2s")
		s.verdict("c", "in_flight")
		books.Inject(conformance.Healthy)
		s.expect(s.verified("c"), books.Count, tally{events.StatusCompleted, "unknown_outcome succeeded", 1})
	})
}
