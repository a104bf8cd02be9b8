// Package checkpoint signs the state of each tenant's log into a folder outside
// NATS, and starts a recovery when the log no longer agrees with it.
//
// A checkpoint is a signed note over an RFC 6962 Merkle tree with one leaf for
// each sequence of the stream. A leaf needs only the event's hash, which a purge
// marker keeps, so a purge changes no checkpoint.
package checkpoint

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"

	"countersign.example/countersign/events"
)

// Tree is the right edge of a Merkle tree: enough to extend it and to compute its root.
type Tree struct {
	Size uint64 `json:"-"`
	// Edge holds the root of one complete subtree for each bit of Size, largest first.
	Edge []tlog.Hash `json:"edge"`
}

// Add appends the leaf of the next sequence. The hash is empty for an event that is lost.
func (t *Tree) Add(hash events.Digest) {
	leaf := binary.BigEndian.AppendUint64(make([]byte, 0, 40), t.Size+1)
	leaf, _ = hex.AppendDecode(leaf, []byte(hash.Hex())) // What is no digest makes a leaf that matches nothing.
	node := tlog.RecordHash(leaf)
	for n := t.Size; n&1 == 1; n >>= 1 {
		last := len(t.Edge) - 1
		node, t.Edge = tlog.NodeHash(t.Edge[last], node), t.Edge[:last]
	}
	t.Size, t.Edge = t.Size+1, append(t.Edge, node)
}

// Root is the hash of the whole tree. It is zero if the edge does not fit the size.
func (t *Tree) Root() tlog.Hash {
	if len(t.Edge) != bits.OnesCount64(t.Size) {
		return tlog.Hash{}
	}
	// TreeHash asks for exactly the subtrees of the edge, in its order.
	edge := tlog.HashReaderFunc(func([]int64) ([]tlog.Hash, error) { return t.Edge, nil })
	root, _ := tlog.TreeHash(int64(t.Size), edge) //nolint:gosec // A stream's sequence fits 63 bits.
	return root
}
