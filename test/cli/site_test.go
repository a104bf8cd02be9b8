// Package cli_test uses the countersign binary as a person would.
package cli_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/datadir"
	"countersign.example/countersign/internal/payments"
	"countersign.example/countersign/test/process"
)

var bin string

func TestMain(m *testing.M) { process.Main(m, &bin, "../../cmd/countersign") }

const configText = `listen: {nats: "127.0.0.1:0", http: "127.0.0.1:0"}
tenants:
  acme:
    projects:
      billing:
        principals:
          agent:     {roles: [requester, executor]}
          reviewer1: {roles: [reviewer]}
          reviewer2: {roles: [reviewer]}
          ops:       {roles: [operator, auditor, admin]}
        policy:
          tiers:
            high: {quorum: 2, expires: 24h, retention: 2160h}
          actions:
            refund:
              compensation: {kind: charge, action: "{'amount': action.amount}"}
              rules:
                - {when: "action.amount <= 2000", then: allow}
                - {then: review, tier: high}
            charge: {rules: [{then: allow}]}
            deploy:
              run_by: caller
              rules: [{then: allow}]
        targets:
          deploy: {lag: 0s}
          refund: &bank
            timeout: 5s
            http: {url: "BANK/refunds"}
            verify:
              http:
                url: "BANK/refunds/{effect_id}"
                present: "status == 200 && body.amount == action.amount"
                absent: "status == 404"
          charge: *bank
`

// site is a folder with a config, a payment server and perhaps a running serve.
type site struct {
	t      *testing.T
	dir    string
	bank   *payments.Server
	server *process.Process
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T, hold func(*http.Request)) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir(), bank: must(payments.Start(hold))}
	t.Cleanup(s.bank.Close)
	s.write("countersign.yaml", s.config())
	s.serve()
	return s
}

func (s *site) config() string { return strings.ReplaceAll(configText, "BANK", s.bank.URL) }

func (s *site) write(name, text string) {
	must(0, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *site) start(args ...string) *process.Process {
	return process.Start(s.t, s.dir, filepath.Join(bin, "countersign"), args...)
}

func (s *site) serve() {
	s.server = s.start("serve", "--config", "countersign.yaml", "--dir", "data")
	process.Eventually(s.t, "serve is ready", func() bool { return strings.Contains(s.server.String(), "is ready") })
}

func (s *site) address() datadir.Address {
	return must(datadir.ReadAddress(filepath.Join(s.dir, "data")))
}

func (s *site) client(name string) *client.Client {
	c := must(datadir.Connect(s.address().NATS, filepath.Join(s.dir, "data"), events.Scope{Tenant: "acme", Project: "billing"}, name))
	s.t.Cleanup(c.Close)
	return c
}

// sh runs a command line, which must exit with the code and print the text.
func (s *site) sh(line string, code int, want string) string {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), "sh", "-c", line)
	command.Dir, command.Env = s.dir, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + s.dir}
	out, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code || !strings.Contains(string(out), want) {
		s.t.Errorf("%s\nexited with %d, want %d and %q:\n%s", line, command.ProcessState.ExitCode(), code, want, out)
	}
	return string(out)
}

func (s *site) operation(line string) (op api.Operation) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.sh(line+" --json", 0, "")), &op); err != nil {
		s.t.Fatal(err)
	}
	return op
}

func (s *site) effects(want int) {
	s.t.Helper()
	if got := s.bank.Count(); got != want {
		s.t.Errorf("the target counted %d effects, want %d", got, want)
	}
}

// holding lists the files under the data folder whose name or content has the text.
func (s *site) holding(text string) (files []string) {
	root := os.DirFS(filepath.Join(s.dir, "data"))
	must(0, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, _ error) error {
		content, _ := fs.ReadFile(root, path) // A folder, or a file that has just gone, holds nothing.
		if strings.Contains(path, text) || bytes.Contains(content, []byte(text)) {
			files = append(files, path)
		}
		return nil
	}))
	return files
}
