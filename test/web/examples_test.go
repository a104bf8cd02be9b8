package web_test

import (
	"os"
	"strings"
	"testing"

	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/test/process"
)

func prints(t *testing.T, p *process.Process, text string) {
	t.Helper()
	process.Eventually(t, "it prints "+text, func() bool { return strings.Contains(p.String(), text) })
}

// refundsOnce takes an example through review, a second run and a refusal.
func (s *site) refundsOnce(run func(amount string) *process.Process) {
	t, id := s.t, "refund/order-1042"
	first := run("4200")
	prints(t, first, "Waiting for review")
	s.cli("approve " + id + " --version 1 --as maya")
	s.cli("approve " + id + " --version 1 --as jonas")
	effect := s.get(id).EffectID
	for _, p := range []*process.Process{first, run("4200")} {
		if err := p.Wait(); err != nil || !strings.Contains(p.String(), string(effect)) {
			t.Errorf("%v: %s", err, p)
		}
	}
	if p := run("4300"); p.Wait() == nil || !strings.HasPrefix(p.String(), "conflict: ") {
		t.Errorf("another amount under the same id gave: %s", p)
	}
	if count := s.target.Count(effect); count != 1 {
		t.Errorf("the target saw %d refunds", count)
	}
}

func TestPythonExample(t *testing.T) {
	python := process.Program(t, "python3")
	s := start(t, "")
	token := "COUNTERSIGN_TOKEN=" + s.token("agent")
	s.refundsOnce(func(amount string) *process.Process {
		return process.Start(t, "../../examples/python", "env", token, python, "refund.py", s.HTTP+billing, "1042", amount)
	})
}

func TestNodeExample(t *testing.T) {
	const folder = "../../examples/node"
	node := process.Program(t, "node")
	_, missing := os.Stat(folder + "/node_modules")
	process.Need(t, "`npm ci` in examples/node", missing)
	s := start(t, "")
	credentials := func(name string) string {
		return datadir.CredentialsFile(s.Dir, events.Scope{Tenant: "acme", Project: "billing"}, name)
	}
	watch := process.Start(t, folder, node, "watch.js", s.NATS, credentials("ops"))
	prints(t, watch, "Watching")
	s.refundsOnce(func(amount string) *process.Process {
		return process.Start(t, folder, node, "refund.js", s.NATS, credentials("agent"), "1042", amount)
	})
	prints(t, watch, `countersign.outcome "refund/order-1042" completed`)
}
