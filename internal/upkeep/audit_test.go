package upkeep_test

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/journal"
	"countersign.example/countersign/internal/keys"
)

func (s *site) export(name string) string {
	s.t.Helper()
	s.run("audit", "export", s.path(name))
	return string(must(os.ReadFile(s.path(name))))
}

// forge signs edited lines as the holder of the keys could, so that only the auditor's own checkpoint stands against them.
func (s *site) forge(lines []string) string {
	closing := checkpoint.Checkpoint{Tenant: "acme"}
	var body strings.Builder
	for _, line := range lines {
		var e struct {
			Purged events.Digest  `json:"purged"`
			Event  jsontext.Value `json:"event"`
		}
		s.check(json.Unmarshal([]byte(line), &e))
		closing.Add(cmp.Or(e.Purged, events.Sum(e.Event)))
		body.WriteString(line)
	}
	text := fmt.Sprintf(`{"countersign_audit":1,"tenant":"acme","size":%d}`+"\n%s", len(lines), body.String())
	closing.Export = events.Sum([]byte(text))
	signed := must(closing.Sign(must(keys.Load(keys.Folder(s.Dir), keys.Review)).Signer(events.ReviewKey)))
	return text + string(must(json.Marshal(map[string]string{"note": string(signed)}))) + "\n"
}

func TestVerifyCatchesTampering(t *testing.T) {
	s := start(t)
	for _, id := range []string{"first", "second"} {
		s.propose("refund", id, 777)
		s.approve(id, 1)
		s.await(id, events.StatusCompleted)
	}
	kept, export := s.keepCheckpoint("kept"), s.export("log")
	public := s.write("public.json", must(os.ReadFile(keys.PublicFile(keys.Folder(s.Dir)))))
	all := slices.Collect(strings.Lines(export))
	lines := all[1 : len(all)-1]
	at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "countersign.proposed") })
	next := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"second"`) })
	edit := func(from, to int, with ...string) []string {
		return slices.Replace(slices.Clone(lines), from, to, with...)
	}
	plain := func(lines []string) string { return all[0] + strings.Join(lines, "") + all[len(all)-1] }
	flipped := edit(at, at+1, strings.Replace(lines[at], `"amount":777`, `"amount":778`, 1))
	hash := must(client.Call(t.Context(), s.Client("ops"), api.History, api.HistoryRequest{Ref: api.Ref{ID: "first"}})).Events[0].Hash

	cases := []struct{ name, text, finding string }{
		{"a flipped byte", plain(flipped), "its signature is wrong"},
		{"a removed event", plain(edit(at+1, at+2)), "missing or out of order"},
		{"a removed operation", plain(edit(at, next)), "missing or out of order"},
		{"two events swapped", plain(edit(at, at+2, lines[at+1], lines[at])), "missing or out of order"},
		{"a cut file", strings.Join(all[:next], ""), "cut short"},
		{"no closing note", strings.Join(all[:len(all)-1], ""), "closing note"},
		{"an event passed off as withheld", plain(edit(at, at+1, fmt.Sprintf(`{"seq":%d,"withheld":%q}`+"\n", at+1, hash))), "changed since it was signed"},
		{"a flipped byte, signed again", s.forge(flipped), "are not those that " + kept},
		{"a cut tail, signed again", s.forge(lines[:next]), "its tail is cut"},
		{"a false purge, signed again", s.forge(edit(at, at+1, fmt.Sprintf(`{"seq":%d,"purged":%q}`+"\n", at+1, hash))), "purge markers"},
		{"another file", "time,project\n", "not a file that"},
	}
	s.run("audit", "verify", s.write("resigned", []byte(s.forge(lines))), "--checkpoint", kept)
	s.Stop()
	s.check(os.RemoveAll(s.Dir))
	verify := func(text string) []string {
		return []string{"audit", "verify", s.write("edited", []byte(text)), "--keys", public, "--checkpoint", kept}
	}
	s.run(verify(export)...)
	s.run(verify("\ufeff" + strings.ReplaceAll(export, "\n", "\r\n"))...)
	for _, c := range cases {
		t.Log(c.name)
		s.refuses(c.finding, verify(c.text)...)
	}
	for i := 0; i < len(export)-1; i += 151 {
		if out, code := s.try(verify(export[:i] + string(export[i]^1) + export[i+1:])...); code == 0 {
			t.Errorf("a flip of byte %d passes:\n%s", i, out)
		}
	}
	s.run("keys", "init")
	s.refuses("no pinned root key", "audit", "verify", s.path("log"))
}

func TestVerifyPassesAfterPurgesAndARotationUnderLoad(t *testing.T) {
	s := start(t)
	s.propose("refund", "secret-early", 500)
	s.propose("refund", "open", 500)
	early := s.keepCheckpoint("early")
	s.run("backup", s.path("backup"))
	old := must(keys.Load(keys.Folder(s.Dir), keys.Ledger)).Signer(events.LedgerKey)

	var load sync.WaitGroup
	var sent atomic.Int32
	var rotated atomic.Bool
	agent := s.Client("agent")
	load.Go(func() {
		for !rotated.Load() {
			id := fmt.Sprint("load-", sent.Add(1))
			must(agent.Propose(t.Context(), proposal("refund", id, 5)))
			if op := must(agent.Await(t.Context(), id)); !op.Confirmed {
				t.Errorf("during the rotation: %+v", op)
			}
		}
	})
	s.run("keys", "rotate")
	rotated.Store(true)
	load.Wait()
	for i := range sent.Load() {
		s.effects(map[string]int{fmt.Sprint("load-", i+1): 1})
	}
	s.approve("open", 1)
	s.await("open", events.StatusCompleted)
	if last := must(s.log().Last(t.Context(), "countersign.log.>")); strings.HasPrefix(last.Signature, old.ID) {
		t.Error("the old ledger key still signs")
	}
	s.propose("refund", "secret-late", 500)
	s.ops("erase", "--subject", "secret-late")
	s.ops("erase", "--subject", "secret-early")
	late := s.keepCheckpoint("late")

	// With no checkpoint, every purged event is gone before it is hashed.
	s.Stop()
	s.check(os.RemoveAll(string(s.checkpoints())))
	s.Restart()
	export := s.export("log")
	if strings.Contains(export, "secret-") || strings.Count(export, "countersign.key-revoked") != 2 || s.recovery().Recovery.Seq != 0 {
		t.Errorf("the export holds purged content, a key is not revoked, or a purge started a recovery:\n%s", export)
	}
	s.run("audit", "verify", s.path("log"), "--checkpoint", early, "--checkpoint", late, "--keys", s.path("backup/keys/public.json"))
	s.run("doctor")

	// A backup from before the rotation comes back under the current keys.
	s.loseStore()
	s.check(os.Remove(filepath.Join(keys.Folder(s.Dir), "review.nk")))
	s.run("restore", s.path("backup"))
	s.Restart()
	s.ops("recovery", "confirm")
	if strings.Count(s.export("restored"), "countersign.key-revoked") != 2 {
		t.Error("the restore brought the old keys back")
	}
	s.refuses("tail is cut", "audit", "verify", s.path("restored"), "--checkpoint", late)
}

func TestExportsLeaveOutWhatMayNotLeave(t *testing.T) {
	for name, rule := range map[string]string{"denied": "deny_export: true", "past retention": "max_retention: 1s"} {
		t.Run(name, func(t *testing.T) {
			s := start(t, "erase: purge", rule, "{quorum: 1}", "{quorum: 1, expires: 1s}, default: {quorum: 1, expires: 1s}")
			s.propose("refund", "secret", 500)
			s.try("cancel", "secret", "--reason", "secret", "--as", "ops") // It may have expired first.
			eventually(t, "it may not be exported", func() bool {
				_, code := s.try("export", "secret", "--as", "ops")
				return code != 0
			})
			exports := 0
			eventually(t, "the export withholds it", func() bool {
				exports++
				return !strings.Contains(s.export(fmt.Sprint("log", exports)), "secret")
			})
			if out := s.run("audit", "verify", s.path(fmt.Sprint("log", exports))) + s.run("audit", "csv"); !strings.Contains(out, "withheld") || strings.Contains(out, "secret") {
				t.Errorf("verify and csv print:\n%s", out)
			}
		})
	}
}

func TestCSV(t *testing.T) {
	s := start(t)
	s.propose("refund", "before", 500)
	s.approve("before", 1)
	from := time.Now().Format(time.RFC3339Nano)
	s.propose("refund", "=1+1", 500)
	must(s.Client("ann").Approve(t.Context(), "=1+1", 1, " @SUM(A1);-2,\n\"x\""))
	s.ops("principal", "revoke", "bob")
	var got []string
	for _, row := range must(csv.NewReader(strings.NewReader(s.run("audit", "csv", "--from", from))).ReadAll())[1:] {
		got = append(got, strings.Join(slices.Concat(row[2:6], row[8:10]), "|"))
	}
	want := []string{
		"roles-held|agent|requester executor|||", "roles-held|ann|reviewer|||", "roles-held|bob|reviewer|||", "roles-held|ops|operator auditor admin|||",
		`approved|ann|reviewer|'=1+1|{"amount":500}|' @SUM(A1);'-2,\u000a"x"`, "roles-changed|bob||||revoked by ops",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	if out := s.run("audit", "csv", "--to", "2001-01-01"); strings.Count(out, "\n") != 1 {
		t.Errorf("a period before the log has:\n%s", out)
	}
	s.refuses("not a date", "audit", "csv", "--from", "01/02/2027")
}

func TestARequiredJournalIsDurableBeforeDispatch(t *testing.T) {
	s := start(t, "        principals:", "        require_journal: true\n        principals:", "quorum: 1", "quorum: 2")
	folder := s.write("data/journal", nil) // A file stands where the folder should be.
	s.propose("refund", "secret", 500)
	s.propose("refund", "unreviewed", 5)
	s.approve("secret", 1)
	op := must(s.Client("bob").Approve(t.Context(), "secret", 1, "secret"))
	s.propose("refund", "later", 5)
	s.await("later", events.StatusCompleted)
	s.refuses("journal", "audit", "journal")
	if now := must(s.Client("ops").Get(t.Context(), "secret")); now.Status != events.StatusApproved {
		t.Fatalf("without its journal the operation is %s", now.Status)
	}
	s.check(os.Remove(folder))
	s.await("secret", events.StatusCompleted)
	s.effects(map[string]int{"secret": 1})

	file := journal.Folder(folder).File(events.Address{Scope: events.Scope{Tenant: "acme", Project: "billing"}, Handle: op.Handle})
	whole := must(os.ReadFile(file))
	lines := slices.Collect(bytes.Lines(whole))
	var first, second journal.Record
	s.check(cmp.Or(json.Unmarshal(lines[0], &first), json.Unmarshal(lines[1], &second)))
	if first.Actor != "ann" || second.Previous != first.Hash || second.AuditID != "acme/billing/"+op.Handle+"/3" || bytes.Contains(whole, []byte("secret")) {
		t.Errorf("the journal is:\n%s", whole)
	}
	s.check(os.WriteFile(file, lines[1], 0o600))
	if out := s.run("audit", "journal"); !strings.Contains(out, "1 records were in place, and 1 were added") || !bytes.Equal(must(os.ReadFile(file)), whole) {
		t.Errorf("a missing record is not filled in: %s", out)
	}
	forged := bytes.Replace(whole, []byte(`"bob"`), []byte(`"eve"`), 1)
	s.check(os.WriteFile(file, forged, 0o600))
	s.refuses(".jsonl:2: the journal conflicts", "audit", "journal")
	if !bytes.Equal(must(os.ReadFile(file)), forged) {
		t.Error("a conflicting record was overwritten")
	}
}
