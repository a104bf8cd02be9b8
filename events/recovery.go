package events

import "time"

// RecoveryCause says why a log is taken to have lost events.
type RecoveryCause string

// The causes of a recovery.
const (
	Restored         RecoveryCause = "restored"
	BehindCheckpoint RecoveryCause = "behind_checkpoint"
	UnexplainedGap   RecoveryCause = "unexplained_gap"
	// BadCheckpoint means that the last checkpoint does not verify, so nothing is known of a loss.
	BadCheckpoint RecoveryCause = "bad_checkpoint"
)

// RecoveryStarted pauses dispatch in every project of a tenant. Its sequence names the recovery.
type RecoveryStarted struct {
	Cause RecoveryCause `json:"cause"`
	// LostFrom is a time before every lost event, or zero if none is known.
	LostFrom time.Time `json:"lost_from,omitzero"`
	// Checkpointed is the size of the last checkpoint before the loss.
	Checkpointed uint64 `json:"checkpointed,omitzero"`
}

// RecoveryConfirmed is an operator's word that a project's principals and policy are right.
type RecoveryConfirmed struct {
	By      string `json:"by"`
	Project string `json:"project"`
}

// RecoveryEnded stops the checking of a project's new operations.
type RecoveryEnded struct {
	By      string `json:"by"`
	Project string `json:"project"`
}

// Recovery is where one project stands after its log lost events. The zero value is no loss.
type Recovery struct {
	RecoveryStarted
	// Seq and At are the sequence and time of the RecoveryStarted event.
	Seq       uint64    `json:"seq"`
	At        time.Time `json:"at"`
	Confirmed bool      `json:"confirmed"`
	Ended     bool      `json:"ended"`
}

// Active reports whether the project is in recovery mode.
func (r Recovery) Active() bool { return r.Seq != 0 && !r.Ended }

// Released is an operator's word that an operation from before a recovery is still wanted.
type Released struct {
	Act
	Recovery uint64 `json:"recovery"`
	// Unchecked adds that the effect did not happen, where no verifier can say so.
	Unchecked bool `json:"unchecked,omitzero"`
}

// CheckAsked has the target asked whether an operation ran in the lost part of the log.
type CheckAsked struct {
	Version  int    `json:"version"`
	Recovery uint64 `json:"recovery"`
}

// Checked is the target's answer to that question.
type Checked struct {
	Version  int     `json:"version"`
	Recovery uint64  `json:"recovery"`
	Verdict  Verdict `json:"verdict"`
	// About is the version, perhaps a lost one, whose effect ID the verdict concerns.
	About int `json:"about"`
}

func (RecoveryStarted) event()   {}
func (RecoveryConfirmed) event() {}
func (RecoveryEnded) event()     {}
func (Released) event()          {}
func (CheckAsked) event()        {}
func (Checked) event()           {}
