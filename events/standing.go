package events

// Status is where an operation stands.
type Status string

// The statuses of an operation.
const (
	StatusPending         Status = "pending"
	StatusClaimed         Status = "claimed"
	StatusEscalated       Status = "escalated"
	StatusApproved        Status = "approved"
	StatusBlocked         Status = "blocked"
	StatusRejected        Status = "rejected"
	StatusExpired         Status = "expired"
	StatusCanceled        Status = "canceled"
	StatusResuming        Status = "resuming"
	StatusCompleted       Status = "completed"
	StatusExecutionFailed Status = "execution-failed"
	StatusTombstoned      Status = "tombstoned"
	// StatusQuarantined is never stored: it describes a history that does not replay.
	StatusQuarantined Status = "quarantined"
)

// Statuses lists every status in the order of an operation's life.
func Statuses() []Status {
	return []Status{
		StatusPending, StatusClaimed, StatusEscalated, StatusApproved, StatusBlocked, StatusRejected, StatusExpired,
		StatusCanceled, StatusResuming, StatusCompleted, StatusExecutionFailed, StatusTombstoned, StatusQuarantined,
	}
}

// InReview reports whether votes are still being taken.
func (s Status) InReview() bool {
	return s == StatusPending || s == StatusClaimed || s == StatusEscalated
}

// Standing is the content-free summary that each event carries of its operation
// afterwards. It lets an index be built in one pass with no history in memory.
// It only points at work: every decision replays the events themselves.
//
// Deadlines are Unix milliseconds, and zero means never.
type Standing struct {
	Status    Status `json:"status"`
	Kind      string `json:"kind,omitzero"`
	Tier      string `json:"tier,omitzero"`
	Requester string `json:"requester,omitzero"`
	// Policy is the start of the policy pin's digest.
	Policy string   `json:"policy,omitzero"`
	Voters []string `json:"voters,omitempty"`
	// CreatedMicro is in Unix microseconds, so that proposals made one after another are listed in that order.
	CreatedMicro int64 `json:"created_us,omitzero"`
	// DispatchAt is when a worker should look at the operation.
	DispatchAt int64 `json:"dispatch_at,omitzero"`
	// VerifyAt is when the reconciler should ask the target.
	VerifyAt int64 `json:"verify_at,omitzero"`
	// TimerAt is when the operation escalates or expires.
	TimerAt int64 `json:"timer_at,omitzero"`
	// DoubtAt is from when only a verifier or a person can say what happened. It
	// lies in the future while an attempt or a verification is still in good time.
	DoubtAt int64 `json:"doubt_at,omitzero"`
	// RetainUntil is the retention deadline of an operation that has ended.
	RetainUntil int64 `json:"retain_until,omitzero"`
	// Purging marks an operation whose erasure has been asked for or begun.
	Purging bool `json:"purging,omitzero"`
	// Purged marks an operation of which only the marker remains.
	Purged bool `json:"purged,omitzero"`
}

// InDoubt reports whether the operation belongs on the list of unknown outcomes.
func (s Standing) InDoubt(nowMilli int64) bool { return s.DoubtAt != 0 && s.DoubtAt <= nowMilli }

// ShelfOpen holds every operation that someone or something has yet to act on.
const ShelfOpen = "open"

// Shelf is where an index keeps the operation: ShelfOpen, or its final status.
func (s Standing) Shelf() string {
	waiting := s.DispatchAt != 0 || s.VerifyAt != 0 || s.TimerAt != 0 || s.DoubtAt != 0
	if waiting || s.Status == StatusResuming || s.Status == StatusQuarantined {
		return ShelfOpen
	}
	return string(s.Status)
}

// Filing tells an index what an event changes.
type Filing struct {
	Standing
	// From is the shelf that the operation was on before the event.
	From string `json:"from,omitzero"`
	// Refs are new digests to find the operation by: subjects, source receipt, effect ID.
	Refs []string `json:"refs,omitempty"`
}
