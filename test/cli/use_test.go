package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	(&site{t: t, dir: t.TempDir()}).sh("countersign demo", 0, "Refunds counted by the payment server: 1\n")
}

func TestBench(t *testing.T) {
	t.Parallel()
	(&site{t: t, dir: t.TempDir()}).sh("countersign bench --callers 8 --operations 100 --tenants 2 --json", 0, `"effects":100}`)
}

func TestTheMainJob(t *testing.T) {
	s := newSite(t, nil)
	s.sh(`countersign propose refund --id refund/order-1042 --action '{"order":"1042","amount":4200}' --as agent`, 0, "pending")
	s.sh(`countersign approve refund/order-1042 --version 1 --as reviewer1`, 0, "1 of 2")
	s.sh(`countersign await refund/order-1042 --timeout 50ms --as agent`, 1, "still pending")
	s.sh(`countersign list --mine --as reviewer2`, 0, "refund/order-1042")
	s.sh(`countersign approve refund/order-1042 --version 1 --as reviewer2`, 0, "approved")
	if op := s.operation(`countersign await refund/order-1042 --timeout 30s --as agent`); !op.Verified || op.Outcome != "succeeded" {
		t.Errorf("the receipt: %+v", op)
	}
	s.sh(`countersign history refund/order-1042 --as ops`, 0, "by reviewer2")
	s.sh(`countersign ledger lookup refund/order-1042 --as ops`, 0, "present")
	s.sh(`countersign get nothing --as agent --json`, 1, `{"error":{"code":"not_found","message":"Review not found"}}`)
	s.effects(1)

	s.write("action.json", "\ufeff{\r\n\t\"amount\": 5000,\r\n\t\"note\": \"\u202e\\u001b[2J\"\r\n}\r\n")
	s.sh(`countersign propose refund --id b --action @action.json --as agent`, 0, `{"amount":5000,"note":"\u202e\u001b[2J"}`)
	s.sh(`countersign edit b --version 1 --action '{"amount":4000}' --as reviewer1`, 0, "version 2")
	s.sh(`countersign reject b --version 2 --reason 'not returned' --as reviewer2`, 0, "rejected")
	s.sh(`countersign await b --as agent`, 1, "not returned")
	s.sh(`countersign reopen b --version 2 --as agent`, 0, "version 3")
	s.sh(`countersign principal add cy --roles reviewer --as ops && countersign claim b --as cy`, 0, "claimed")
	s.sh(`countersign principal revoke cy --as ops && countersign approve b --version 3 --as cy`, 1, "not_found")

	s.write("countersign.yaml", strings.Replace(s.config(), "quorum: 2", "quorum: 1", 1))
	s.sh(`countersign apply --dry-run --as ops`, 0, "would block 1")
	s.sh(`countersign apply --as ops && countersign await b --as agent`, 1, "blocked")
	s.sh(`countersign reopen --blocked --as ops`, 0, "1 operations")
	s.sh(`countersign cancel b --as agent && countersign delete b --as ops && countersign export b --as ops`, 0, `"type":"tombstoned"`)

	s.write("result.json", `{"id":"case-1","status":"review","outcome":{"amount":9000},"ruleset":{"id":"r","version":"1","digest":"sha256:`+strings.Repeat("a", 64)+`"}}`)
	s.sh(`countersign convert refund result.json --propose --as reviewer1`, 1, "forbidden")
	s.sh(`countersign convert refund result.json --propose --as agent --json`, 0, `"source_receipt":{"id":"case-1"`)
	s.effects(1)
}

func TestTheStockNATSCLI(t *testing.T) {
	if _, err := exec.LookPath("nats"); err != nil && os.Getenv("CI") == "" {
		t.Skip("the nats CLI is not installed; `make tools` installs it")
	}
	s := newSite(t, nil)
	request := fmt.Sprintf("nats -s %s --nkey data/creds/acme/billing/agent.nk --inbox-prefix _INBOX.acme.billing.agent request --timeout 20s countersign.cmd.acme.billing.agent.", s.address().NATS)
	s.sh(request+`propose '{"kind":"refund","id":"n","action":{"amount":5}}'`, 0, `"status":"approved"`)
	s.sh(request+`await '{"id":"n"}'`, 0, `"verified":true`)
	s.effects(1)
}

func TestExec(t *testing.T) {
	s := newSite(t, nil)
	const once = `countersign exec deploy --id ok --as agent -- sh -c 'echo "$COUNTERSIGN_EFFECT_ID" "$0" >> runs' 'a,b;$(c)'`
	s.sh(once+" && "+once+" && wc -l < runs && cat runs", 0, "did not run.\n1\nsha256:")
	s.sh("cat runs", 0, " a,b;$(c)\n")
	s.sh(`countersign exec deploy --id ok --as agent -- true`, 1, "conflict")

	const fails = `countersign exec deploy --id bad --lease 2s --as agent -- sh -c 'echo x >> fails; test -e fixed'`
	s.sh(fails+"; "+fails, 1, "do not retry")
	s.sh("wc -l < fails; countersign unknowns --as ops", 0, "1\nID")
	s.write("ids.txt", "\ufeffbad\r\n\r\n")
	s.sh(`touch fixed; until countersign resolve --from ids.txt --did-not-happen --reason looked --evidence log --as ops; do sleep 0.2; test $((n+=1)) -lt 200 || exit 9; done`, 0, "execution-failed")
	s.sh("countersign reopen bad --version 1 --as agent && "+fails+" && wc -l < fails", 0, "2\n")
}

func TestMistakesGetAClearErrorAndLoseNothing(t *testing.T) {
	s := newSite(t, nil)
	s.sh(`countersign propose refund --id kept --action '{"amount":4200}' --as agent`, 0, "pending")
	s.sh(`countersign propose refund --id x --action '{"amount":}' --as agent`, 1, "--action:1: invalid JSON")
	s.sh(`countersign aprove kept --as reviewer1`, 2, `did you mean "approve"`)
	s.sh(`countersign approve kept --as reviewer1`, 2, "--version")
	s.sh(`countersign get kept`, 1, "--as NAME")
	s.sh(`countersign get kept --as nobody`, 1, "no credentials for nobody")
	s.sh(`countersign serve --config countersign.yaml`, 1, "another `countersign serve`")
	s.write("typo.yaml", strings.Replace(s.config(), "quorum:", "quorom:", 1))
	s.sh(`countersign serve --config typo.yaml --dir other`, 1, "typo.yaml:13:")
	s.write("busy.yaml", strings.Replace(s.config(), "127.0.0.1:0", strings.TrimPrefix(s.address().NATS, "nats://"), 1))
	s.sh(`countersign serve --config busy.yaml --dir other`, 1, "in use")
	s.sh(`find data -type f -name '*.nk' -perm /077 | wc -l`, 0, "0")

	must(0, s.server.Terminate())
	s.sh(`countersign get kept --as agent`, 1, "is `countersign serve` running?")
	s.serve()
	s.sh(`countersign get kept --as agent`, 0, "pending")
}
