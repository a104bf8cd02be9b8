//go:build unix

package pools_test

import (
	"strings"
	"syscall"
	"testing"

	"countersign.example/countersign/internal/keys"
)

func TestAWorkerFrozenAfterItsIntentAndWokenAfterItsLease(t *testing.T) {
	t.Parallel()
	target := startPayments(t)
	d := deploy(t, target.URL)
	service, frozen := d.start(keys.Service), d.start(keys.Worker)
	service.http(t)
	frozen.http(t)
	id := d.refund("slow-1", 100)
	eventually(t, "the call is in flight", func() bool { return target.count() == 1 })
	check(t, frozen.Cmd.Process.Signal(syscall.SIGSTOP))

	d.start(keys.Worker)
	d.start(keys.Reconciler)
	d.cli("await", id, "--timeout", "60s", "--as", "agent")
	check(t, frozen.Cmd.Process.Signal(syscall.SIGCONT))
	eventually(t, "the late outcome is recorded", func() bool {
		return strings.Contains(d.cli("history", id, "--json", "--as", "ops"), `"type":"outcome"`)
	})
	if out := d.cli("get", id, "--json", "--as", "agent"); !strings.Contains(out, `"verified":true`) || target.count() != 1 {
		t.Errorf("%d refunds, and %s", target.count(), out)
	}
}
