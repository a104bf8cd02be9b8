package events

import "time"

// Held puts an operation under legal hold.
type Held struct {
	By     string `json:"by"`
	Reason string `json:"reason,omitzero"`
}

// HoldLifted ends a legal hold.
type HoldLifted struct {
	By     string `json:"by"`
	Reason string `json:"reason,omitzero"`
}

// Viewed is stored before a sensitive view is read. It holds none of the content.
type Viewed struct {
	By        string    `json:"by"`
	Purpose   string    `json:"purpose"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Tombstoned hides an operation and keeps it from running.
type Tombstoned struct {
	By     string `json:"by"`
	Reason string `json:"reason,omitzero"`
	// Erasure marks an erasure request, whose purge does not wait for retention.
	Erasure bool `json:"erasure,omitzero"`
}

// Closed ends a quarantine. Replay starts here, because what came before cannot be trusted.
type Closed struct {
	By     string `json:"by"`
	Reason string `json:"reason,omitzero"`
}

// Link identifies one stored event.
type Link struct {
	Seq  uint64 `json:"seq"`
	Hash Digest `json:"hash"`
}

// Purged is the marker that outlives a purge. It is enough to finish an
// interrupted purge and to account for the gaps in an audit.
type Purged struct {
	By           string   `json:"by"`
	LastRevision int      `json:"last_revision"`
	Dispatched   bool     `json:"dispatched"`
	EffectIDs    []Digest `json:"effect_ids,omitempty"`
	Erased       []Link   `json:"erased"`
}
