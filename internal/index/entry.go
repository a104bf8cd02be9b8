package index

import (
	"cmp"
	"strings"
	"unique"

	"countersign.example/countersign/events"
	"countersign.example/countersign/projections"
)

// traits are the parts of a standing that many rows have in common.
type traits struct {
	status                                events.Status
	kind, tier, requester, policy, voters string
	purging, purged                       bool
}

// entry is an open row in 80 bytes and its handle. It never changes once it is in a tree.
type entry struct {
	handle string
	seq    uint64
	traits unique.Handle[traits]

	createdMicro, dispatchAt, verifyAt, timerAt, doubtAt, retainUntil int64
}

func compact(r projections.Row) *entry {
	s := r.Standing
	return &entry{
		// The handle is cut from a longer subject, which it would keep alive.
		handle: strings.Clone(r.Address.Handle), seq: r.Seq,
		traits: unique.Make(traits{
			s.Status, s.Kind, s.Tier, s.Requester, s.Policy, strings.Join(s.Voters, " "), s.Purging, s.Purged,
		}),
		createdMicro: s.CreatedMicro, dispatchAt: s.DispatchAt, verifyAt: s.VerifyAt,
		timerAt: s.TimerAt, doubtAt: s.DoubtAt, retainUntil: s.RetainUntil,
	}
}

func (e *entry) row(scope events.Scope) projections.Row {
	t := e.traits.Value()
	s := events.Standing{
		Status: t.status, Kind: t.kind, Tier: t.tier, Requester: t.requester, Policy: t.policy,
		CreatedMicro: e.createdMicro, DispatchAt: e.dispatchAt, VerifyAt: e.verifyAt, TimerAt: e.timerAt,
		DoubtAt: e.doubtAt, RetainUntil: e.retainUntil, Purging: t.purging, Purged: t.purged,
	}
	if t.voters != "" {
		s.Voters = strings.Fields(t.voters)
	}
	return projections.Row{Address: events.Address{Scope: scope, Handle: e.handle}, Seq: e.seq, Standing: s}
}

// Key is a place in an ordered list of open rows. The zero Key is before every row.
type Key struct {
	// At is in Unix microseconds.
	At     int64
	Handle string
}

func (k Key) compare(other Key) int {
	if k.At != other.At {
		return cmp.Compare(k.At, other.At)
	}
	return strings.Compare(k.Handle, other.Handle)
}

const perMilli = 1000

func byCreation(e *entry) Key { return Key{e.createdMicro, e.handle} }
func byDoubt(e *entry) Key    { return Key{e.doubtAt * perMilli, e.handle} }
