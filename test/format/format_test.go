// Package format_test opens the data folders that earlier releases wrote.
//
// testdata holds one for each version of the stored format. None is ever made
// again. When events.Format rises, add that version's with
//
//	go test ./test/format -make
//
// The keys in them were made for this test and guard nothing.
package format_test

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/host"
	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/audit"
	"countersign.example/countersign/internal/config"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/private"
	"countersign.example/countersign/internal/upkeep"
)

var makeStore = flag.Bool("make", false, "write the store of the current format, if there is none")

// factsFile, in each archive, holds how its operations read when it was made.
const factsFile = "facts.json"

type facts struct {
	Status            events.Status
	Outcome           events.OutcomeKind
	Verified          bool
	Version, Revision int
	Action, EffectID  string
	Hashes            []events.Digest
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func archive(format int) string { return fmt.Sprintf("testdata/format-%d.zip", format) }

func factsOf(t *testing.T, auditor *client.Client) map[string]facts {
	all := map[string]facts{}
	for _, brief := range must(client.Call(t.Context(), auditor, api.List, api.ListRequest{})).Operations {
		dossier := must(client.Call(t.Context(), auditor, api.Export, api.HistoryRequest{Ref: api.Ref{ID: brief.ID}}))
		op := dossier.Operation
		f := facts{op.Status, op.Outcome, op.Verified, op.Version, op.Revision, string(op.Action), string(op.EffectID), nil}
		for _, entry := range dossier.Events {
			f.Hashes = append(f.Hashes, entry.Hash)
		}
		all[brief.ID] = f
	}
	return all
}

func session(t *testing.T, h *hosttest.Host) *upkeep.Session {
	return must(upkeep.Open(upkeep.Options{
		Config: must(config.Load(h.Config)), Dir: h.Dir, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Progress: func(string, uint64, uint64) {},
	}))
}

func unpack(path, dir string) {
	files := must(zip.OpenReader(path))
	defer files.Close()
	for _, f := range files.File {
		if !f.FileInfo().IsDir() {
			check(private.WriteFile(filepath.Join(dir, f.Name), must(fs.ReadFile(files, f.Name))))
		}
	}
}

func TestEveryFormatStillOpens(t *testing.T) {
	if _, err := os.Stat(archive(events.Format)); err != nil && *makeStore {
		write(t, archive(events.Format))
	}
	for format := 1; format <= events.Format; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			dir := t.TempDir()
			unpack(archive(format), dir)
			note := audit.Note{Name: "the old checkpoint", Signed: must(os.ReadFile(filepath.Join(dir, "checkpoints", "acme", "latest.note")))}
			h := hosttest.Start(t, configText, func(o *host.Options) { o.Dir = dir })
			h.Dir = dir

			var want map[string]facts
			check(json.Unmarshal(must(os.ReadFile(filepath.Join(dir, factsFile))), &want))
			if got := factsOf(t, h.Client("ops")); len(want) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("the operations read as\n%+v\nand were\n%+v", got, want)
			}

			// Old work can be finished, and is not done again.
			s := story{t, h}
			s.vote("bob", api.Approve, "pending", 1)
			if ran, again := s.run("pending", nil), s.run("completed", nil); !ran || again {
				t.Errorf("the pending operation ran: %t; the completed one ran again: %t", ran, again)
			}
			if _, err := h.Client("agent").Propose(t.Context(), proposal("purged", 1)); api.CodeOf(err) != api.CodeConflict {
				t.Errorf("proposing the purged id: %v", err)
			}

			keeper := session(t, h)
			defer keeper.Close()
			var export bytes.Buffer
			must(must(keeper.Audit(t.Context(), "")).Export(t.Context(), &export))
			roots := must(keys.ReadRoots(keys.PublicFile(keys.Folder(dir))))
			report := must(audit.Verify(t.Context(), &export, roots, []audit.Note{note}, keeper.Progress))
			if len(report.Findings) > 0 || report.Purged == 0 || report.Recoveries > 0 {
				t.Errorf("the log does not verify: %+v", report)
			}
		})
	}
}
