package index

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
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
	// oddHandle is a handle that its packed form does not spell.
	oddHandle string
}

// packed is a handle that holds no pointer, so that the collector need not visit a million of them.
type packed [16]byte

// pack gives the bytes of 32 lower-case hex digits. Anything else is on a subject that no service made, and is hashed.
func pack(handle string) (p packed, odd bool) {
	var spelt [2 * len(p)]byte
	if len(handle) == len(spelt) {
		_, _ = hex.Decode(p[:], []byte(handle)) // What does not decode is not spelt the same.
		if hex.Encode(spelt[:], p[:]); string(spelt[:]) == handle {
			return p, false
		}
	}
	sum := sha256.Sum256([]byte(handle))
	return packed(sum[:]), true
}

// entry is an open row, but for its handle, in 64 bytes. It never changes once it is in the table.
type entry struct {
	seq    uint64
	traits unique.Handle[traits]

	createdMicro, dispatchAt, verifyAt, timerAt, doubtAt, retainUntil int64
}

func compact(r projections.Row) *entry {
	s := r.Standing
	t := traits{s.Status, s.Kind, s.Tier, s.Requester, s.Policy, strings.Join(s.Voters, " "), s.Purging, s.Purged, ""}
	if _, odd := pack(r.Address.Handle); odd {
		t.oddHandle = r.Address.Handle
	}
	return &entry{
		seq: r.Seq, traits: unique.Make(t),
		createdMicro: s.CreatedMicro, dispatchAt: s.DispatchAt, verifyAt: s.VerifyAt,
		timerAt: s.TimerAt, doubtAt: s.DoubtAt, retainUntil: s.RetainUntil,
	}
}

func (e *entry) row(address events.Address) projections.Row {
	t := e.traits.Value()
	s := events.Standing{
		Status: t.status, Kind: t.kind, Tier: t.tier, Requester: t.requester, Policy: t.policy,
		CreatedMicro: e.createdMicro, DispatchAt: e.dispatchAt, VerifyAt: e.verifyAt, TimerAt: e.timerAt,
		DoubtAt: e.doubtAt, RetainUntil: e.retainUntil, Purging: t.purging, Purged: t.purged,
	}
	if t.voters != "" {
		s.Voters = strings.Fields(t.voters)
	}
	return projections.Row{Address: address, Seq: e.seq, Standing: s}
}

func (e *entry) unpack(handle packed) string {
	return cmp.Or(e.traits.Value().oddHandle, hex.EncodeToString(handle[:]))
}

// Key is a place in an ordered list of open rows. The zero Key is before every row.
type Key struct {
	// At is in Unix microseconds.
	At     int64
	Handle string
}

// place is a Key as the trees hold it.
type place struct {
	at     int64
	handle packed
}

func (p place) compare(other place) int {
	if p.at != other.at {
		return cmp.Compare(p.at, other.at)
	}
	return bytes.Compare(p.handle[:], other.handle[:])
}

const perMilli = 1000

func (e *entry) byCreation(handle packed) place { return place{e.createdMicro, handle} }
func (e *entry) byDoubt(handle packed) place    { return place{e.doubtAt * perMilli, handle} }

// byDeadline is at zero for a row that waits for no time.
func (e *entry) byDeadline(handle packed) place {
	var first int64
	for _, at := range [...]int64{e.dispatchAt, e.verifyAt, e.timerAt} {
		if at != 0 && (first == 0 || at < first) {
			first = at
		}
	}
	return place{first * perMilli, handle}
}
