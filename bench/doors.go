package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/keys"
	"countersign.example/countersign/internal/localcluster"
)

type doorsCmd struct {
	Rounds int `default:"7" help:"How many times each verb goes through each door."`
}

// door prepares a step, and returns the part to time, or nil if it does not offer the verb.
type door struct {
	name    string
	prepare func(step) func()
}

// house is a site with every principal at every door.
type house struct {
	*site
	clients  map[string]*client.Client
	tokens   map[string]string
	browsers map[string]*browser
	model    *mcp.ClientSession
	server   *localcluster.Process
	admin    *nats.Conn
	action   []byte
}

func (c *doorsCmd) Run(ctx context.Context, f *flags) error {
	h := &house{site: newSite(ctx, f.Bin, nil), clients: map[string]*client.Client{}, tokens: map[string]string{}, browsers: map[string]*browser{}}
	defer h.close()
	h.server = h.serve("extensions: {source: true}\n" + h.config("[requester]}", "[requester, executor]}\n          second: {roles: [reviewer]}", "              rules:",
		"              mcp_caller_ids: true\n              sensitive: {roles: [reviewer], ttl: 5m}\n              compensation: {kind: deploy, action: \"{'amount': action.amount}\"}\n              rules:",
		"          actions:", "          run_audit: true\n          actions:\n            deploy: {run_by: caller, rules: [{then: allow}]}"))
	h.admin = h.connect(keys.Admin)
	defer h.admin.Close()
	source := h.connect(keys.ExtSource)
	defer source.Close()
	must(source.Subscribe("countersign.ext.source", func(m *nats.Msg) { check(m.Respond([]byte(`{"content":{"name":"a customer"}}`))) }))
	for _, name := range []string{"agent", "reviewer", "second", "ops"} {
		h.clients[name], h.browsers[name] = h.client(name), h.signIn(name)
		h.tokens[name] = strings.TrimSpace(h.cli("token", "issue", name, "--as", "ops"))
	}
	server := exec.CommandContext(ctx, filepath.Join(f.Bin, "countersign"), "mcp", "--dir", h.dir, "--as", "agent") //nolint:gosec // It is the binary under test.
	h.model = must(mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil))
	defer h.model.Close() //nolint:errcheck // The figures are in.

	for i, action := range [][]byte{bench.Action(1, 200), bench.Action(1, 200<<10), rows(200 << 10)} {
		h.action = action
		check(os.WriteFile(filepath.Join(h.root, "action.json"), action, 0o600))
		h.table([]string{"200 bytes", "200 KiB of text", "200 KiB of rows"}[i], c.Rounds, h.script)
	}
	h.table("no action", min(c.Rounds, 3), h.chores)
	return nil
}

func (h *house) table(title string, rounds int, script func(round string) []step) {
	doors := []door{{"NATS", h.overNATS}, {"Go", h.typed}, {"HTTP", h.overHTTP}, {"CLI", h.byCLI}, {"inbox", h.inInbox}, {"MCP", h.overMCP}}
	var verbs []string
	times := map[[2]string][]float64{}
	for round := range rounds {
		for _, d := range doors {
			for _, s := range script(fmt.Sprint(len(h.action), d.name, round)) {
				if s.before != nil {
					s.before()
				}
				if run := d.prepare(s); run == nil {
					h.typed(s)()
				} else {
					times[[2]string{s.verb, d.name}] = append(times[[2]string{s.verb, d.name}], seconds(run)*1000)
				}
				if !slices.Contains(verbs, s.verb) {
					verbs = append(verbs, s.verb)
				}
			}
		}
	}
	fmt.Printf("\n%-26s", "median ms, "+title)
	for _, d := range doors {
		fmt.Printf("%8s", d.name)
	}
	for _, verb := range verbs {
		fmt.Printf("\n%-26s", verb)
		for _, d := range doors {
			if samples := times[[2]string{verb, d.name}]; len(samples) > 0 {
				fmt.Printf("%8.1f", median(samples))
			} else {
				fmt.Printf("%8s", "-")
			}
		}
	}
	fmt.Println()
}

func (h *house) typed(s step) func() { return func() { check(s.typed(h.ctx, h.clients[s.as])) } }

func (h *house) overNATS(s step) func() {
	c := h.clients[s.as]
	return func() {
		if reply := must(c.Conn().RequestWithContext(h.ctx, c.Caller().Subject(s.verb), s.body)).Data; bytes.HasPrefix(reply, []byte(`{"error"`)) {
			check(errors.New(string(reply)))
		}
	}
}

func (h *house) overHTTP(s step) func() {
	if s.verb == api.IssueLink.Name {
		return nil
	}
	request := must(http.NewRequestWithContext(h.ctx, http.MethodPost, h.address().HTTP+"/v1/"+bench.Scope(0).String()+"/"+s.verb, bytes.NewReader(s.body)))
	request.Header.Set("Authorization", "Bearer "+h.tokens[s.as])
	request.Header.Set("Content-Type", "application/json")
	return func() { fetch(http.DefaultClient, request) }
}

func (h *house) byCLI(s step) func() {
	if s.line == "" {
		return nil
	}
	return func() {
		h.cli(strings.Fields(strings.Replace(s.line, "ACTION", "@action.json", 1) + " --as " + s.as)...)
	}
}

var formToken = regexp.MustCompile(`name="form" value="([^"]+)"`)

// inInbox times a form together with the page that it leads to.
func (h *house) inInbox(s step) func() {
	b, scope := h.browsers[s.as], bench.Scope(0).String()
	if s.verb == api.List.Name {
		return func() { b.get("/queue/" + scope) }
	}
	if s.form == nil && s.verb != api.Get.Name {
		return nil
	}
	page := "/r/" + scope + "/" + must(h.clients["ops"].Get(h.ctx, s.id)).Handle
	if s.form == nil {
		return func() { b.get(page) }
	}
	s.form.Set("form", formToken.FindStringSubmatch(b.get(page))[1])
	return func() { b.post(page, s.form) }
}

func (h *house) overMCP(s step) func() {
	arguments := struct {
		ID     string          `json:"id"`
		Action json.RawMessage `json:"action,omitempty"`
	}{ID: s.id}
	tool := map[string]string{api.Propose.Name: "refund", api.Get.Name: "status", api.Await.Name: "await"}[s.verb]
	if tool == "" || strings.Contains(s.line, "--subject") {
		return nil
	}
	if s.verb == api.Propose.Name {
		arguments.Action = h.action
	}
	return func() {
		if result := must(h.model.CallTool(h.ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})); result.IsError {
			check(fmt.Errorf("tool %s: %.500s", tool, must(json.Marshal(result.Content))))
		}
	}
}
