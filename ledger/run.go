package ledger

import (
	"cmp"
	"slices"

	"countersign.example/countersign/events"
)

// maxMissing bounds how far markers may run ahead of one that has not come.
const maxMissing = 256

// Refusals of a run's journal.
var (
	ErrRunSealed   = &Refusal{"run_sealed", "the run is sealed and takes no more markers"}
	ErrMarkerAhead = &Refusal{"marker_ahead", "too many earlier markers of the run are missing"}
	ErrMarkerTaken = &Refusal{"conflict", "the run already has a different marker with that number"}
)

// Reasons for which a run's journal does not bear out an attempt.
const (
	ReasonRunUnsealed    = "run_unsealed"
	ReasonRunHasGaps     = "run_has_gaps"
	ReasonMarkerMissing  = "run_marker_missing"
	ReasonMarkerRepeated = "run_marker_repeated"
)

// Tally reads the state of a journal from its last event, which is nil if it has none.
func Tally(last events.Event) (tally events.RunTally, sealed bool) {
	switch e := last.(type) {
	case events.RunMarked:
		return e.RunTally, false
	case events.RunSealed:
		return e.RunTally, true
	}
	return tally, false
}

// Mark gives the event that adds a marker, or nil if the journal has that number.
// The first marker to name a supervisor fixes it.
func Mark(last events.Event, by, supervisor string, m events.RunMarker) (events.Event, error) {
	tally, sealed := Tally(last)
	switch {
	case m.Number <= tally.Highest && !slices.Contains(tally.Missing, m.Number):
		return nil, nil
	case sealed:
		return nil, ErrRunSealed
	case m.Number-tally.Highest-1 > maxMissing-len(tally.Missing):
		return nil, ErrMarkerAhead
	}
	missing := slices.DeleteFunc(slices.Clone(tally.Missing), func(n int) bool { return n == m.Number })
	for n := tally.Highest + 1; n < m.Number; n++ {
		missing = append(missing, n)
	}
	return events.RunMarked{By: by, RunMarker: m, RunTally: events.RunTally{
		Supervisor: cmp.Or(tally.Supervisor, supervisor), Highest: max(tally.Highest, m.Number), Missing: missing,
	}}, nil
}

// Gapless reports whether a sealed run holds every marker that was sent.
func Gapless(seal events.RunSealed) bool {
	return len(seal.Missing) == 0 && (seal.Count == 0 || seal.Count == seal.Highest)
}

// Corroborate lets a present verdict stand only if the attempt's own run is
// sealed, gapless and holds exactly one marker for it. The journal is oldest first.
func Corroborate(v events.Verdict, a *Attempt, journal []events.Event) events.Verdict {
	var seal events.RunSealed
	sealed, matches := false, 0
	for _, event := range journal {
		seal, sealed = event.(events.RunSealed)
		if m, ok := event.(events.RunMarked); ok && m.By == a.Executor && m.EffectID == a.EffectID && m.Attempt == a.Attempt {
			matches++
		}
	}
	doubt := events.Verdict{Answer: events.Unknown, Verifier: v.Verifier, Evidence: v.Evidence}
	switch {
	case v.Answer != events.Present:
		return v
	case !sealed:
		doubt.Reason = ReasonRunUnsealed
	case !Gapless(seal):
		doubt.Reason = ReasonRunHasGaps
	case matches == 0:
		doubt.Reason = ReasonMarkerMissing
	case matches > 1:
		doubt.Reason = ReasonMarkerRepeated
	default:
		return v
	}
	return doubt
}
