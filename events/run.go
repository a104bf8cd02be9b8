package events

// RunTally is the state of a run's journal after an event, so that a writer reads only the last one.
type RunTally struct {
	Supervisor string `json:"supervisor,omitzero"`
	// Highest is the highest marker number so far, and Missing the lower ones that have not come.
	Highest int   `json:"highest"`
	Missing []int `json:"missing,omitempty"`
}

// RunMarker is a harness's statement that it is making one attempt. It has no place for prose.
type RunMarker struct {
	// Number counts the run's markers from 1, so that a lost one shows.
	Number   int    `json:"number"`
	EffectID Digest `json:"effect_id"`
	Attempt  int    `json:"attempt"`
}

// RunMarked adds a marker to a run's journal.
type RunMarked struct {
	By string `json:"by"`
	RunMarker
	RunTally
}

// RunSealed closes a run's journal.
type RunSealed struct {
	By string `json:"by"`
	RunTally
	// Count is how many markers the sealer knows were sent, or zero if it does not know.
	Count int `json:"count,omitzero"`
}

func (RunMarked) event() {}
func (RunSealed) event() {}
