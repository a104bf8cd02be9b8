package events

import (
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Event is the body of a stored event: one of the types in the catalogue below.
type Event interface{ event() }

// Type is an event's name. The CloudEvents type is TypePrefix and this.
type Type string

// TypePrefix starts the CloudEvents type of every event and notice.
const TypePrefix = "countersign."

type entry struct {
	name   Type
	use    KeyUse
	goType reflect.Type
	decode func(jsontext.Value) (payload[Event], error)
}

func define[E Event](name Type, use KeyUse) entry {
	return entry{name, use, reflect.TypeFor[E](), func(data jsontext.Value) (payload[Event], error) {
		var p payload[*E]
		if err := json.Unmarshal(data, &p); err != nil || p.Payload == nil {
			return payload[Event]{}, Corrupt("its data does not fit its type")
		}
		return payload[Event]{p.Nonce, p.Prev, p.Filing, *p.Payload}, nil
	}}
}

// catalogue gives each event its stored name and the one key that may sign it.
var catalogue = []entry{
	define[Proposed]("proposed", ReviewKey),
	define[Edited]("edited", ReviewKey),
	define[Reopened]("reopened", ReviewKey),
	define[Claimed]("claimed", ReviewKey),
	define[Approved]("approved", ReviewKey),
	define[Rejected]("rejected", ReviewKey),
	define[Canceled]("canceled", ReviewKey),
	define[Resolved]("resolved", ReviewKey),
	define[Imported]("imported", ReviewKey),
	define[Held]("held", ReviewKey),
	define[HoldLifted]("hold-lifted", ReviewKey),
	define[Viewed]("viewed", ReviewKey),
	define[Tombstoned]("tombstoned", ReviewKey),
	define[Closed]("closed", ReviewKey),
	define[Purged]("purged", ReviewKey),
	define[Released]("released", ReviewKey),

	define[Escalated]("escalated", LedgerKey),
	define[Expired]("expired", LedgerKey),
	define[Denied]("authorization-denied", LedgerKey),
	define[Prechecked]("prechecked", LedgerKey),
	define[CheckAsked]("check-asked", LedgerKey),
	define[Checked]("checked", LedgerKey),
	define[Intent]("intent", LedgerKey),
	define[Renewed]("renewed", LedgerKey),
	define[Outcome]("outcome", LedgerKey),
	define[Reconciled]("reconciled", LedgerKey),

	define[KeyAdded]("key-added", ReviewKey),
	define[KeyRevoked]("key-revoked", ReviewKey),
	define[Applied]("applied", ReviewKey),
	define[PrincipalRevoked]("principal-revoked", ReviewKey),
	define[PauseSet]("pause-set", ReviewKey),
	define[SourceHoldSet]("source-hold-set", ReviewKey),
	define[RecoveryStarted]("recovery-started", ReviewKey),
	define[RecoveryConfirmed]("recovery-confirmed", ReviewKey),
	define[RecoveryEnded]("recovery-ended", ReviewKey),
	define[RunMarked]("run-marked", ReviewKey),
	define[RunSealed]("run-sealed", ReviewKey),
	define[BudgetSpent]("budget-spent", ReviewKey),
	define[PassesSet]("passes-set", ReviewKey),
}

var byName, byGoType = func() (map[Type]entry, map[reflect.Type]entry) {
	names, types := map[Type]entry{}, map[reflect.Type]entry{}
	for _, e := range catalogue {
		names[e.name], types[e.goType] = e, e
	}
	return names, types
}()

// Types lists the name of every event.
func Types() []Type {
	names := make([]Type, len(catalogue))
	for i, e := range catalogue {
		names[i] = e.name
	}
	return names
}

// TypeOf names an event.
func TypeOf(e Event) Type { return byGoType[reflect.TypeOf(e)].name }

// KeyFor says which key signs an event.
func KeyFor(e Event) KeyUse { return byGoType[reflect.TypeOf(e)].use }

func (Proposed) event()         {}
func (Edited) event()           {}
func (Reopened) event()         {}
func (Claimed) event()          {}
func (Approved) event()         {}
func (Rejected) event()         {}
func (Canceled) event()         {}
func (Resolved) event()         {}
func (Imported) event()         {}
func (Held) event()             {}
func (HoldLifted) event()       {}
func (Viewed) event()           {}
func (Tombstoned) event()       {}
func (Closed) event()           {}
func (Purged) event()           {}
func (Escalated) event()        {}
func (Expired) event()          {}
func (Denied) event()           {}
func (Prechecked) event()       {}
func (Intent) event()           {}
func (Renewed) event()          {}
func (Outcome) event()          {}
func (Reconciled) event()       {}
func (KeyAdded) event()         {}
func (KeyRevoked) event()       {}
func (Applied) event()          {}
func (PrincipalRevoked) event() {}
func (PauseSet) event()         {}
func (SourceHoldSet) event()    {}
func (PassesSet) event()        {}
func (BudgetSpent) event()      {}
