package projections_test

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"countersign.example/countersign/events"
	"countersign.example/countersign/projections"
)

func fold(t *rapid.T, changes []projections.Change, limit int) map[string]string {
	bucket := map[string]string{}
	var batch projections.Batch
	commit := func() {
		writes, err := batch.Writes()
		if err != nil || (limit >= 20 && len(writes) > limit) {
			t.Fatalf("%d writes, error %v", len(writes), err)
		}
		for _, w := range writes {
			if bucket[w.Key] = string(w.Value); w.Value == nil {
				delete(bucket, w.Key)
			}
		}
		batch = projections.Batch{}
	}
	for _, c := range changes {
		for !batch.Add(c, limit) {
			commit()
		}
	}
	commit()
	return bucket
}

func TestTheBucketDoesNotDependOnWhereBatchesEnd(t *testing.T) {
	statuses := append(projections.FinalStatuses(), events.StatusResuming, events.StatusQuarantined)
	rapid.Check(t, func(t *rapid.T) {
		var changes []projections.Change
		last, refs := map[events.Address]projections.Row{}, 0
		for seq := range rapid.Uint64Range(1, 40).Draw(t, "events") {
			address := events.Address{Scope: events.Scope{Tenant: "acme", Project: "p"}, Handle: fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "operation"))}
			c := projections.Quarantine(address, seq+1)
			if c.Standing.Status = rapid.SampledFrom(statuses).Draw(t, "status"); c.Standing.Status != events.StatusQuarantined {
				c.From, c.Refs, refs = last[address].Standing.Shelf(), []string{fmt.Sprint(seq)}, refs+1
			}
			changes, last[address] = append(changes, c), c.Row
		}
		bucket := fold(t, changes, rapid.IntRange(20, 100).Draw(t, "limit"))
		if singly := fold(t, changes, 0); !maps.Equal(bucket, singly) || len(bucket) != len(last)+refs {
			t.Fatalf("batched %v, singly %v", bucket, singly)
		}
		for key, value := range bucket {
			if row, err := projections.DecodeRow("acme", key, []byte(value)); value != "" && (err != nil || row.Seq != last[row.Address].Seq) {
				t.Fatalf("%s holds %s: %v", key, value, err)
			}
		}
	})
}
