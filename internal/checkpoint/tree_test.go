package checkpoint_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/checkpoint"
)

func TestTheEdgeGivesTheRootOfTheWholeTree(t *testing.T) {
	var tree checkpoint.Tree
	var stored []tlog.Hash
	whole := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for n := range int64(300) {
		event := fmt.Append(nil, n)
		sum := sha256.Sum256(event)
		hashes, err := tlog.StoredHashes(n, append(binary.BigEndian.AppendUint64(nil, uint64(n+1)), sum[:]...), whole)
		stored = append(stored, hashes...)
		tree.Add(events.Sum(event))
		if want, rootErr := tlog.TreeHash(n+1, whole); err != nil || rootErr != nil || tree.Root() != want {
			t.Fatalf("at size %d the root is %v, want %v (%v, %v)", n+1, tree.Root(), want, err, rootErr)
		}
	}
}

func BenchmarkLeaf(b *testing.B) {
	var tree checkpoint.Tree
	event := make([]byte, 1200)
	for b.Loop() {
		tree.Add(events.Sum(event))
	}
}
