package audit_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/audit"
	"countersign.example/countersign/internal/broker/brokertest"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/eventlog"
	"countersign.example/countersign/internal/store/storetest"
	"countersign.example/countersign/review"
)

func quiet(string, uint64, uint64) {}

func export(t testing.TB, p *storetest.Process) []byte {
	source := audit.Source{
		Tenant: p.Tenant, Signer: p.Store.Options().Keys.Signer(events.ReviewKey),
		Checkpoints: checkpoint.Folder(t.TempDir()), Now: time.Now(), Progress: quiet,
	}
	var out bytes.Buffer
	storetest.Must(source.Export(t.Context(), &out))(t)
	return out.Bytes()
}

func verify(t testing.TB, p *storetest.Process, export []byte) audit.Report {
	return storetest.Must(audit.Verify(t.Context(), bytes.NewReader(export), p.Store.Options().Keys.Roots(), nil, quiet))(t)
}

func TestAnInterruptedPurgeExportsNoContent(t *testing.T) {
	p := storetest.Start(t, brokertest.Start(t), 1)
	p.Propose(storetest.Reviewed, "secret")
	p.Do("secret", func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Delete(events.Tombstoned{By: "ops", Erasure: true}, now)
	})
	links := storetest.Must(p.Links(t.Context(), p.Address("secret")))(t)
	p.Do("secret", func(op review.Operation, now time.Time) (events.Event, error) {
		return op.Mark("ops", links, events.Recovery{}, now)
	})
	text := export(t, p)
	if report := verify(t, p, text); len(report.Findings) > 0 || report.Purged != 2 || bytes.Contains(text, []byte("secret")) {
		t.Errorf("%+v\n%s", report, text)
	}
}

func TestJunkInTheLogIsAFinding(t *testing.T) {
	p := storetest.Start(t, brokertest.Start(t), 1)
	junk := eventlog.Entry{Subject: p.Address("junk").Subject(), Data: []byte("{\n\xff"), Signature: "none"}
	seq := storetest.Must(p.Log().Append(t.Context(), junk))(t)
	want := fmt.Sprintf("event %d: corrupt history: its key is not trusted", seq)
	if report := verify(t, p, export(t, p)); len(report.Findings) != 1 || report.Findings[0] != want {
		t.Errorf("%+v", report)
	}
}

func BenchmarkVerify(b *testing.B) {
	const operations = 20_000
	p := storetest.Start(b, brokertest.Start(b), 1)
	var group errgroup.Group
	group.SetLimit(256)
	for i := range operations {
		group.Go(func() error {
			p.Propose(storetest.Reviewed, fmt.Sprint(i))
			p.Do(fmt.Sprint(i), storetest.Vote("ann", true))
			return nil
		})
	}
	_ = group.Wait()
	text := export(b, p)
	var report audit.Report
	for b.Loop() {
		if report = verify(b, p, text); len(report.Findings) > 0 {
			b.Fatal(report.Findings)
		}
	}
	b.ReportMetric(float64(report.Events)*float64(b.N)/b.Elapsed().Seconds(), "events/s")
}
