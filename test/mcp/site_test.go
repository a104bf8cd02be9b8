// Package mcp_test runs `countersign mcp` as a process, against a real host.
package mcp_test

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign.example/countersign/host/hosttest"
	"countersign.example/countersign/internal/payments"
	"countersign.example/countersign/internal/targettest"
	"countersign.example/countersign/test/process"
)

var bin string

func TestMain(m *testing.M) { process.Main(m, &bin, "../../cmd/countersign") }

const settings = `
tenants:
  acme:
    projects:
      billing:
        principals:
          agent: {roles: [requester, executor, reviewer]}
          ann:   {roles: [reviewer]}
          bob:   {roles: [reviewer]}
          ops:   {roles: [operator, admin]}
        policy:
          tiers:
            brief: {quorum: 1, expires: 3s}
          actions:
            refund:
              id: "refund/order-{action.order}"
              schema:
                type: object
                required: [order, amount]
                properties:
                  order: {$ref: "#/$defs/order"}
                  amount: {type: number, maximum: 9007199254740993}
                $defs:
                  order: {type: string}
              rules:
                - {when: "action.order == 'barred'", then: deny}
                - {when: "action.order == 'brief'", then: review, tier: brief}
                - {when: "action.amount <= 2000", then: allow}
                - {then: review}
            invoice: {mcp_caller_ids: true, rules: [{then: allow}]}
            status:  {id: "status/{action.n}", rules: [{then: review}]}
            mail:    {rules: [{then: allow}]}
            deploy:  {run_by: caller, id: "deploy/{action.n}", rules: [{then: allow}]}
        targets:
          invoice: {http: {url: "BROKEN"}}
          refund:
            http: {url: "PAYMENTS/refunds"}
            verify:
              http: {url: "PAYMENTS/refunds/{effect_id}", present: "status == 200", absent: "status == 404"}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type site struct {
	*hosttest.Host
	t        *testing.T
	text     string
	payments *payments.Server
}

func start(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, payments: must(payments.Start(nil))}
	t.Cleanup(s.payments.Close)
	broken := targettest.Serve(t, targettest.Answer(http.StatusInternalServerError, ""))
	s.text = strings.NewReplacer("PAYMENTS", s.payments.URL, "BROKEN", broken.URL).Replace(settings)
	s.Host = hosttest.Start(t, s.text)
	return s
}

func (s *site) command(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(bin, "countersign"), append(args, "--dir", s.Dir)...)
}

// model is a client that sends its arguments as they are written.
type model struct {
	*mcp.ClientSession
	t *testing.T
}

func (s *site) model(as string, flags ...string) model {
	client := mcp.NewClient(&mcp.Implementation{Name: "model"}, nil)
	session := must(client.Connect(s.t.Context(), &mcp.CommandTransport{Command: s.command(append([]string{"mcp", "--as", as}, flags...)...)}, nil))
	s.t.Cleanup(func() {
		if err := session.Close(); err != nil {
			s.t.Errorf("the server did not exit cleanly: %v", err)
		}
	})
	return model{session, s.t}
}

func (m model) tools() (names []string) {
	for _, tool := range must(m.ListTools(m.t.Context(), nil)).Tools {
		names = append(names, tool.Name)
	}
	return names
}

// hears calls a tool and requires each phrase in the answer. Only a refusal may be an error.
func (m model) hears(tool, arguments string, phrases ...string) string {
	m.t.Helper()
	result := must(m.CallTool(m.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: jsontext.Value(arguments)}))
	text := result.Content[0].(*mcp.TextContent).Text
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			m.t.Errorf("%s %s: want %q in:\n%s", tool, arguments, phrase, text)
		}
	}
	if result.IsError != (strings.HasPrefix(text, "REFUSED") || strings.HasPrefix(text, "NO ANSWER")) {
		m.t.Errorf("isError is %v for:\n%s", result.IsError, text)
	}
	return text
}
