// Package projections folds events into the rows that lists and schedules are
// made of. It does no I/O.
//
// A row is content-free and depends only on an operation's last event, so any
// stretch of the log can be folded with no history in memory. Rows point at
// work; nothing is decided from them.
package projections

import (
	"time"

	"countersign.example/countersign/events"
)

// Row is where an operation stood after the event at Seq.
type Row struct {
	Address  events.Address
	Seq      uint64
	Standing events.Standing
}

// Open reports whether someone or something has yet to act on the operation.
func (r Row) Open() bool { return r.Standing.Shelf() == events.ShelfOpen }

// Change is what one message of the log does to the rows.
type Change struct {
	Row
	// From is the shelf that the operation leaves: none for a new one, or ShelfUnknown.
	From string
	Refs []string
	// Type is empty for a message that did not verify.
	Type     events.Type
	Revision int
	Time     time.Time
	// Unreadable marks an event in a newer format, whose row only a newer process knows.
	Unreadable bool
}

// ShelfUnknown stands for any shelf, where history cannot be trusted to name it.
const ShelfUnknown = "?"

// ChangeOf is the change that a verified event makes.
func ChangeOf(r events.Record) Change {
	c := Change{
		Row:  Row{Address: r.Address, Seq: r.Link.Seq, Standing: r.Filing.Standing},
		From: r.Filing.From, Refs: r.Filing.Refs,
		Type: events.TypeOf(r.Event), Revision: r.Revision, Time: r.Time,
	}
	// The events before a purge marker or a closing may have been erased before they were folded.
	if r.StartsReplay() && r.Prev.Seq != 0 {
		c.From = ShelfUnknown
	}
	return c
}

// Quarantine is the change that a message makes which does not verify.
func Quarantine(address events.Address, seq uint64) Change {
	return Change{
		Row:  Row{Address: address, Seq: seq, Standing: events.Standing{Status: events.StatusQuarantined}},
		From: ShelfUnknown,
	}
}

// EffectRef is the reference under which a dispatched effect is filed.
func EffectRef(effectID events.Digest) string {
	hex := effectID.Hex()
	return hex[:min(len(hex), 32)]
}

// NoticeRoot starts the subject of every notice.
const NoticeRoot = "countersign.notice"

// NoticeSubject is where the change is announced.
func (c Change) NoticeSubject() string {
	return NoticeRoot + "." + c.Address.Tenant + "." + c.Address.Project + "." + string(c.Type)
}

// Notice is the change as a CloudEvent whose data is the operation's standing.
func (c Change) Notice() ([]byte, error) {
	return events.Wrap(&events.Record{Address: c.Address, Revision: c.Revision, Time: c.Time}, c.Type, c.Standing)
}
