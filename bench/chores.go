package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nkeys"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/bench"
	"countersign.example/countersign/internal/checkpoint"
	"countersign.example/countersign/internal/config"
)

// chores go through the verbs that carry no action.
func (h *house) chores(round string) []step {
	const key = "0123456789abcdef"
	name, held, damaged, orphan := "p"+round, "h"+round, "d"+round, "o"+round
	project, _ := must(config.Parse("countersign.yaml", must(os.ReadFile(filepath.Join(h.root, "countersign.yaml"))))).Project(bench.Scope(0))
	secret := events.Sum([]byte(round))
	marker := events.RunMarker{Number: 1, EffectID: secret, Attempt: 1}
	token := api.TokenRef{Principal: "agent", Name: name}
	line := receipt("i"+round, key)
	return []step{
		verb("ops", api.Describe, struct{}{}, "", "describe"),
		verb("ops", api.Pause, api.PauseRequest{}, "", "pause"),
		verb("ops", api.Pause, api.PauseRequest{Lift: true}, "", "pause --lift"),
		verb("ops", api.HoldSource, api.HoldSourceRequest{Origin: api.Origin{Subject: name}}, name, "hold --subject ID"),
		verb("ops", api.Apply, api.ApplyRequest{Policy: must(json.Marshal(project.Policy))}, "", "apply"),
		verb("ops", api.Principals, struct{}{}, "", "principal list"),
		verb("ops", api.AddPrincipal, events.Principal{Name: name, Roles: []string{"requester"}, Key: must(must(nkeys.CreateUser()).PublicKey())}, name, "principal add ID --roles requester"),
		verb("ops", api.RevokePrincipal, api.RevokeRequest{Name: name}, name, "principal revoke ID"),
		verb("ops", api.IssueToken, api.IssueTokenRequest{TokenRef: token, Digest: secret}, name, "token issue agent --name ID"),
		verb("ops", api.Tokens, api.TokensRequest{}, "", "token list"),
		verb("ops", api.RevokeToken, token, name, "token revoke agent --name ID"),
		verb("second", api.IssueLink, api.LinkRequest{Digest: secret}, "", "link"),
		verb("agent", api.Mark, api.MarkRequest{Run: name, RunMarker: marker}, name, "run mark ID --number 1 --attempt 1 --effect-id "+string(secret)),
		verb("agent", api.Seal, api.SealRequest{Run: name}, name, "run seal ID"),
		verb("ops", api.Import, api.ImportRequest{Lines: []jsontext.Value{line}, Key: []byte(key)}, "", "ledger import journal --key-file key").after(func() {
			check(os.WriteFile(filepath.Join(h.root, "journal"), line, 0o600))
			check(os.WriteFile(filepath.Join(h.root, "key"), []byte(key), 0o600))
		}),
		verb("ops", api.Close, api.ReasonRequest{Ref: api.Ref{ID: damaged}}, damaged, "close ID").after(func() {
			address := events.Address{Scope: bench.Scope(0), Handle: h.pending(damaged).Handle}
			must(h.admin.Request(address.Subject(), []byte("junk"), time.Minute))
		}),
		verb("ops", api.ReopenBlocked, api.ReopenBlockedRequest{}, "", "reopen --blocked").after(func() { h.block(orphan) }),
		verb("ops", api.RecoveryStatus, api.RecoveryRequest{}, "", "recovery status").after(func() {
			h.pending(held)
			h.loseCheckpoint()
		}),
		verb("ops", api.RecoveryConfirm, struct{}{}, "", "recovery confirm"),
		verb("ops", api.RecoveryRelease, api.ReleaseRequest{ReasonRequest: api.ReasonRequest{Ref: api.Ref{ID: held}}}, held, "recovery release ID"),
		verb("ops", api.RecoveryEnd, struct{}{}, "", "recovery end"),
	}
}

func receipt(id, key string) jsontext.Value {
	body := fmt.Appendf(nil, `{"scope":%q,"kind":"refund","id":%q,"action_digest":%q,"time":"2026-01-02T03:04:05Z"}`, bench.Scope(0), id, events.Sum(nil))
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write(must(events.Canonical(body)))
	return fmt.Appendf(nil, `{"hmac":"%x",%s`, mac.Sum(nil), body[1:])
}

func (h *house) pending(id string) api.Operation {
	return must(h.clients["agent"].Propose(h.ctx, api.ProposeRequest{Kind: "refund", ID: id, Action: bench.Action(1, 200)}))
}

// block has a review lose its authority, through an approver who is then revoked.
func (h *house) block(id string) {
	ops := h.clients["ops"]
	h.pending(id)
	must(client.Call(h.ctx, ops, api.Pause, api.PauseRequest{}))
	h.cli("principal", "add", id, "--roles", "reviewer", "--as", "ops")
	h.cli("approve", id, "--version", "1", "--as", id)
	must(client.Call(h.ctx, ops, api.RevokePrincipal, api.RevokeRequest{Name: id}))
	must(ops.Await(h.ctx, id))
	must(client.Call(h.ctx, ops, api.Pause, api.PauseRequest{Lift: true}))
}

// loseCheckpoint restarts the server into recovery mode.
func (h *house) loseCheckpoint() {
	check(h.server.Stop(os.Interrupt))
	check(os.WriteFile(checkpoint.Folder(filepath.Join(h.dir, "checkpoints")).Latest(bench.Scope(0).Tenant), []byte("damaged"), 0o600))
	h.start(h.server)
	until(h.ctx, "the admin is back", h.admin.IsConnected)
	for name, c := range h.clients {
		until(h.ctx, name+" is back", c.Conn().IsConnected)
	}
}
