package api

import "countersign.example/countersign/events"

// The verbs of the run audit.
var (
	Mark = Verb[MarkRequest, Changed]{"run-mark", "Add an attempt marker to your run's journal"}
	Seal = Verb[SealRequest, SealedRun]{"run-seal", "Seal a run's journal"}
)

// MarkRequest is sent by a harness just before it makes a call.
type MarkRequest struct {
	Run string `json:"run"`
	events.RunMarker
	// Supervisor names a principal who may also seal the run.
	Supervisor string `json:"supervisor,omitzero"`
}

// SealRequest says that a run has ended and will send no more markers.
type SealRequest struct {
	Run string `json:"run"`
	// Harness is the principal whose run it is; the default is the caller.
	Harness string `json:"harness,omitzero"`
	// Count is how many markers were sent, if that is known.
	Count int `json:"count,omitzero"`
}

// SealedRun is a sealed journal.
type SealedRun struct {
	Markers int  `json:"markers"`
	Gapless bool `json:"gapless"`
}
