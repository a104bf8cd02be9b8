package format_test

import (
	"bytes"
	"log/slog"
	"testing"

	"countersign.example/countersign/internal/audit"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/upkeep"
)

// A real export is the seed. However it is changed, what verifies holds the same events.
func FuzzAuditVerify(f *testing.F) {
	dir, quiet := f.TempDir(), func(string, uint64, uint64) {}
	unpack(archive(1), dir)
	must(datadir.Lock(dir))()
	keeper := must(upkeep.Open(upkeep.Options{Config: &config.Config{}, Dir: dir, Log: slog.New(slog.DiscardHandler), Progress: quiet}))
	var export bytes.Buffer
	want := must(must(keeper.Audit(f.Context(), "")).Export(f.Context(), &export))
	keeper.Close()
	roots := must(keys.ReadRoots(keys.PublicFile(keys.Folder(dir))))
	f.Add(uint16(0), uint16(0), []byte(nil))
	f.Add(uint16(9000), uint16(1), []byte("x"))
	f.Fuzz(func(t *testing.T, at, cut uint16, insert []byte) {
		whole := export.Bytes()
		from := int(at) % len(whole)
		changed := bytes.Join([][]byte{whole[:from], whole[min(from+int(cut), len(whole)):]}, insert)
		report, err := audit.Verify(t.Context(), bytes.NewReader(changed), roots, nil, quiet)
		verifies := err == nil && len(report.Findings) == 0
		if (verifies && report.Counts != want) || (!verifies && bytes.Equal(changed, whole)) {
			t.Fatalf("got %+v and %v for an export of %+v", report, err, want)
		}
	})
}
