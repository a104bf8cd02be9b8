package pools_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/private"
	"countersign.example/countersign/internal/targettest"
)

func TestKeysRotateWhileEachPoolHasAFolderOfItsOwn(t *testing.T) {
	t.Parallel()
	refunds := targettest.NewRefunds(t)
	d := deploy(t, refunds.Server.URL)
	for _, name := range []keys.Name{keys.Service, keys.Projector, keys.Worker, keys.Reconciler} {
		d.start(name).http(t)
	}
	refund := func(order string) {
		t.Helper()
		d.cli("propose", "refund", "--action", `{"order":"`+order+`","amount":5}`, "--as", "agent")
		d.cli("await", "refund/order-"+order, "--as", "agent")
		if n := refunds.Count(events.EffectID("acme/billing", "refund/order-"+order, 1)); n != 1 {
			t.Errorf("order %s has %d refunds", order, n)
		}
	}
	rotate := exec.Command(filepath.Join(bin, "countersign"), "keys", "rotate", "--dir", "master", "--wait", "1ms")
	rotate.Dir = d.root
	if out, err := rotate.CombinedOutput(); err == nil || !strings.Contains(string(out), "effect-worker (process") {
		t.Fatalf("the rotation did not wait for the pools: %s", out)
	}
	refund("1")

	for pool, files := range map[keys.Name][]string{
		keys.Service: {"review.1.nk", "ledger.1.nk"}, keys.Worker: {"ledger.1.nk"}, keys.Reconciler: {"ledger.1.nk"}, keys.Projector: nil,
	} {
		for _, file := range append(files, "public.json") {
			data := must(os.ReadFile(filepath.Join(d.root, "master", "keys", file)))
			check(t, private.WriteFile(filepath.Join(d.root, string(pool), "keys", file), data))
		}
	}
	d.cli("keys", "rotate", "--finish", "--dir", "master")
	refund("2")
	check(t, os.Link(filepath.Join(d.root, "review-service/checkpoints/acme/latest.note"), filepath.Join(d.root, "kept.note")))
	d.cli("audit", "export", "log", "--dir", "master")
	d.cli("audit", "verify", "log", "--checkpoint", "kept.note")
	if revoked := strings.Count(string(must(os.ReadFile(filepath.Join(d.root, "log")))), "countersign.key-revoked"); revoked != 2 {
		t.Errorf("%d keys are revoked", revoked)
	}
	d.cli("doctor", "--dir", "master")
}
