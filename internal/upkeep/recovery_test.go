package upkeep_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/broker"
)

func (s *site) checked(id string) (verdict events.Verdict) {
	eventually(s.t, "the target is asked about "+id, func() bool {
		for _, op := range s.recovery().Held {
			if op.ID == id {
				verdict = op.Check
			}
		}
		return verdict.Answer != ""
	})
	return verdict
}

func TestARestoreRepeatsNoEffect(t *testing.T) {
	s := start(t)
	s.ops("pause")
	for _, id := range []string{"ran", "never-ran", "canceled"} {
		s.propose("refund", id, 5)
	}
	s.propose("refund", "voted-later", 500)
	s.propose("refund", "edited-later", 500)
	s.propose("wire", "wired", 5)
	s.propose("mail", "mailed", 5)
	s.run("backup", s.path("backup"))

	s.ops("cancel", "never-ran")
	s.ops("cancel", "canceled")
	s.ops("pause", "--lift")
	s.approve("voted-later", 1)
	s.run("edit", "edited-later", "--version", "1", "--action", `{"amount":500,"note":"x"}`, "--as", "bob")
	s.approve("edited-later", 2)
	s.propose("refund", "forgotten", 5)
	s.wire("wired")
	s.wire("forgotten-wire")
	for _, id := range []string{"ran", "voted-later", "edited-later", "forgotten", "mailed"} {
		s.await(id, events.StatusCompleted)
	}

	s.refuses("never overwritten", "restore", s.path("backup"))
	s.loseStore()
	s.run("restore", s.path("backup"))
	s.Restart()
	s.ops("pause", "--lift")
	if r := s.recovery(); r.Recovery.Cause != events.Restored || len(r.Held) != 7 || len(r.Principals) != 4 || !s.metric(`countersign_recovery_mode{tenant="acme"} 1`) {
		t.Fatalf("after the restore: %+v", r)
	}
	for _, id := range []string{"ran", "forgotten"} {
		if found := must(client.Call(t.Context(), s.Client("ops"), api.Lookup, api.LookupRequest{ID: id})); found.Answer != events.Unknown {
			t.Errorf("the ledger says that %s is %s", id, found.Answer)
		}
	}
	s.refuses("confirm the principals", "recovery", "release", "ran", "--as", "ops")
	s.refuses("confirm the principals", "recovery", "end", "--as", "ops")
	s.refuses("operator", "recovery", "confirm", "--as", "agent")
	s.ops("recovery", "confirm")

	// Unreleased, even an operation that is absent at its target stays where it is.
	step := must(client.Call(t.Context(), s.Client("agent"), api.Begin, api.BeginRequest{ProposeRequest: api.ProposeRequest{ID: "wired"}, Nonce: strings.Repeat("n", 32)}))
	if step.Next != api.NextWait {
		t.Errorf("begin says %s before the release", step.Next)
	}
	s.propose("refund", "forgotten", 5)
	s.propose("refund", "new", 5)
	s.wire("forgotten-wire")
	s.wire("new-wire")
	s.await("forgotten", events.StatusCompleted)
	s.await("new", events.StatusCompleted)
	s.effects(map[string]int{"never-ran": 0, "canceled": 0})

	s.ops("cancel", "canceled")
	s.ops("recovery", "release", "--all")
	for _, id := range []string{"ran", "never-ran", "voted-later", "wired"} {
		if op := s.await(id, events.StatusCompleted); !op.Verified || !op.Confirmed {
			t.Errorf("%s is not verified: %+v", id, op)
		}
	}
	s.await("edited-later", events.StatusBlocked)
	s.refuses("not_reopenable", "reopen", "edited-later", "--version", "1", "--as", "ops")
	if verdict := s.checked("mailed"); verdict.Reason != events.ReasonNoVerifier {
		t.Errorf("the check of the mail gave %+v", verdict)
	}

	// The end of the mode frees new operations, and no old one.
	s.propose("mail", "new-mail", 5)
	s.checked("new-mail")
	s.effects(map[string]int{"new-mail": 0})
	s.ops("recovery", "end")
	s.await("new-mail", events.StatusCompleted)
	if held := s.recovery().Held; len(held) != 1 || held[0].ID != "mailed" || !s.metric(`countersign_recovery_mode{tenant="acme"} 0`) {
		t.Errorf("held after the end: %+v", held)
	}
	s.Restart()
	if !s.recovery().Recovery.Ended {
		t.Error("a restart began the recovery again")
	}
	s.effects(map[string]int{
		"ran": 1, "never-ran": 1, "canceled": 0, "voted-later": 1, "edited-later": 1, "wired": 1, "mailed": 1,
		"forgotten": 1, "forgotten-wire": 1, "new": 1, "new-wire": 1, "new-mail": 1,
	})
	s.run("audit", "export", s.path("log"))
	s.run("audit", "verify", s.path("log"))
}

func TestWhatExpiresAfterALossIsNotSaidToHaveNeverRun(t *testing.T) {
	s := start(t, "tiers: {high: {quorum: 1}}", "tiers: {high: {quorum: 1, expires: 6s}}")
	for _, id := range []string{"ran", "never-ran"} {
		s.propose("refund", id, 500)
	}
	s.propose("wire", "canceled", 5)
	s.run("backup", s.path("backup"))
	s.approve("ran", 1)
	ran := s.await("ran", events.StatusCompleted)
	s.loseStore()
	s.run("restore", s.path("backup"))
	s.Restart()
	ops := s.Client("ops")
	for id, want := range map[string]api.Next{"ran": api.NextSkip, "never-ran": api.NextStop} {
		eventually(t, "the target has spoken of "+id, func() bool { return must(ops.Get(t.Context(), id)).Next == want })
	}
	canceled := must(client.Call(t.Context(), ops, api.Cancel, api.ActRequest{Ref: api.Ref{ID: "canceled"}}))
	if canceled.Next != api.NextVerify {
		t.Errorf("the advice is %q", canceled.Advice)
	}
	s.ops("erase", "--subject", "canceled")
	s.ops("recovery", "confirm")
	s.ops("recovery", "end")
	for effectID, want := range map[events.Digest]events.Answer{ran.EffectID: events.Present, canceled.EffectID: events.Unknown} {
		if found := must(client.Call(t.Context(), ops, api.Lookup, api.LookupRequest{EffectID: effectID})); found.Answer != want {
			t.Errorf("the ledger says %s, want %s", found.Answer, want)
		}
	}
	s.effects(map[string]int{"ran": 1, "never-ran": 0})
}

func TestAnOldCopyOfTheStoreIsNoticed(t *testing.T) {
	s := start(t)
	s.propose("refund", "ran", 500)
	s.propose("refund", "never-ran", 500)
	s.Stop()
	s.check(os.CopyFS(s.path("copy"), os.DirFS(broker.StoreFolder(s.Dir))))
	s.Restart()
	s.approve("ran", 1)
	s.await("ran", events.StatusCompleted)
	s.loseStore()
	s.check(os.Rename(s.path("copy"), broker.StoreFolder(s.Dir)))
	s.refuses("behind_checkpoint", "doctor")

	s.Restart()
	if cause := s.recovery().Recovery.Cause; cause != events.BehindCheckpoint {
		t.Fatalf("the cause is %q", cause)
	}
	s.approve("ran", 1)
	s.approve("never-ran", 1)
	s.ops("recovery", "confirm")
	s.refuses("not been asked", "recovery", "release", "never-ran", "--unchecked", "--reason", "looked", "--as", "ops")
	s.blind.Store(true)
	s.ops("recovery", "release", "--all")
	for _, id := range []string{"ran", "never-ran"} {
		if verdict := s.checked(id); verdict.Answer != events.Unknown {
			t.Errorf("a failed lookup gave %+v", verdict)
		}
	}
	s.effects(map[string]int{"ran": 1, "never-ran": 0})
	s.refuses("reason", "recovery", "release", "never-ran", "--unchecked", "--as", "ops")
	s.ops("recovery", "release", "never-ran", "--unchecked", "--reason", "not on the statement")
	s.blind.Store(false)
	s.await("ran", events.StatusCompleted)
	s.await("never-ran", events.StatusCompleted)
	s.effects(map[string]int{"ran": 1, "never-ran": 1})
	if kept := must(filepath.Glob(filepath.Join(string(s.checkpoints()), "acme", "before-recovery-*"))); len(kept) != 1 {
		t.Errorf("the checkpoints from before the loss are %v", kept)
	}
}

func TestALogThatGrewAgainIsNoticed(t *testing.T) {
	s := start(t)
	s.Stop()
	s.check(os.CopyFS(s.path("copy"), os.DirFS(broker.StoreFolder(s.Dir))))
	s.Restart()
	s.propose("refund", "lost", 500)
	before := must(os.ReadFile(s.keepCheckpoint("before")))
	s.loseStore()
	s.check(os.Rename(s.path("copy"), broker.StoreFolder(s.Dir)))
	s.check(os.RemoveAll(string(s.checkpoints())))
	s.Restart()
	s.propose("refund", "other", 500)
	s.propose("refund", "another", 500)
	s.Stop()
	s.check(os.WriteFile(s.checkpoints().Latest("acme"), before, 0o600))
	s.Restart()
	if cause := s.recovery().Recovery.Cause; cause != events.BehindCheckpoint {
		t.Errorf("the cause is %q", cause)
	}

	s.Stop()
	s.check(os.WriteFile(s.checkpoints().Latest("acme"), bytes.Replace(before, []byte(`"gone":0`), []byte(`"gone":9`), 1), 0o600))
	s.Restart()
	if cause := s.recovery().Recovery.Cause; cause != events.BadCheckpoint {
		t.Errorf("after an edit of the checkpoint the cause is %q", cause)
	}
}

func TestARemovedOperationStartsARecovery(t *testing.T) {
	s := start(t)
	s.propose("refund", "removed", 5)
	s.await("removed", events.StatusCompleted)
	timeline := must(client.Call(t.Context(), s.Client("ops"), api.History, api.HistoryRequest{Ref: api.Ref{ID: "removed"}}))
	s.propose("refund", "kept", 500)
	kept := s.keepCheckpoint("kept")
	for _, event := range timeline.Events {
		s.check(s.log().Erase(t.Context(), event.Seq))
	}
	s.propose("refund", "later", 500)
	eventually(t, "the gap is noticed", func() bool { return s.recovery().Recovery.Cause == events.UnexplainedGap })
	s.run("audit", "export", s.path("log"))
	s.refuses("no purge accounts for it", "audit", "verify", s.path("log"), "--checkpoint", kept)

	s.ops("recovery", "confirm")
	s.Restart()
	s.propose("refund", "removed", 5)
	s.await("removed", events.StatusCompleted)
	s.effects(map[string]int{"removed": 1})
}

func TestRestoreElsewhereAndItsRefusals(t *testing.T) {
	s := start(t)
	s.propose("refund", "purged", 500)
	s.ops("erase", "--subject", "purged")
	s.propose("refund", "open", 500)
	s.Stop()
	s.run("backup", s.path("backup"))
	s.run("backup", s.path("keyless"), "--no-keys")
	s.refuses("not empty", "backup", s.path("backup"))
	s.refuses("no complete backup", "restore", s.path("nothing"))

	s.check(os.RemoveAll(s.Dir))
	s.refuses("has no keys", "restore", s.path("keyless"))
	s.run("keys", "init")
	s.refuses("another deployment", "restore", s.path("backup"))
	s.check(os.RemoveAll(s.Dir))
	s.write("keyless/acme.snapshot", []byte("damaged"))
	s.refuses("has changed", "restore", s.path("keyless"))

	s.run("restore", s.path("backup"))
	s.Restart()
	if r := s.recovery(); r.Recovery.Cause != events.Restored || len(r.Held) != 1 {
		t.Errorf("after the restore: %+v", r)
	}
	s.run("audit", "export", s.path("log"))
	s.run("audit", "verify", s.path("log"))
}
