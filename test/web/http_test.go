package web_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/service"
	"countersign.example/countersign/test/process"
)

const billing = "/v1/acme/billing/"

func (s *site) token(name string) string { return s.cli("token issue " + name + " --as ops") }

func (s *site) call(token, verb, body string) reply {
	s.t.Helper()
	return s.visitor().call(token, billing+verb, body)
}

func (v *visitor) call(token, path, body string) reply {
	v.t.Helper()
	return send(v.t, v.client, http.MethodPost, v.base+path, body, "Authorization", "Bearer "+token)
}

// startAwait returns once the server has accepted the token and asked for the request's body.
func (s *site) startAwait(token, id string) <-chan reply {
	accepted, replies := make(chan struct{}), make(chan reply, 1)
	ctx := httptrace.WithClientTrace(s.t.Context(), &httptrace.ClientTrace{Got100Continue: func() { close(accepted) }})
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, s.HTTP+billing+"await", strings.NewReader(`{"id":"`+id+`","timeout":"1m"}`)))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Expect": {"100-continue"}}
	go func() {
		response, err := (&http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}).RoundTrip(request)
		if err != nil {
			replies <- reply{t: s.t, body: err.Error()}
			return
		}
		defer response.Body.Close()
		replies <- reply{s.t, response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
	}()
	select {
	case <-accepted:
	case r := <-replies:
		s.t.Fatalf("await was refused: %s", r.body)
	}
	return replies
}

func TestRepliesFitTheOpenAPIDocument(t *testing.T) {
	s := start(t, "")
	doc := must(openapi3.NewLoader().LoadFromData([]byte(s.visitor().get("/openapi.json").is(200).body)))
	if err := doc.Validate(t.Context()); err != nil || doc.Paths.Len() != len(service.Endpoints())-1 {
		t.Fatalf("the document has %d paths: %v", doc.Paths.Len(), err)
	}
	fits := func(content openapi3.Content, text string) error {
		var value any
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			return err
		}
		return content.Get("application/json").Schema.Value.VisitJSON(value)
	}
	agent, maya, jonas, ops := s.token("agent"), s.token("maya"), s.token("jonas"), s.token("ops")
	const proposal, vote = `{"kind":"refund","id":"r","action":{"order":"1","amount":4200,"rate":10.10}}`, `{"id":"r","version":1}`
	for _, step := range []struct {
		token, verb, body string
		status            int
		holds             string
	}{
		{agent, "propose", proposal, 200, `"rate":10.10`},
		{agent, "propose", strings.Replace(proposal, "4200", "4300", 1), 409, `"existing"`},
		{agent, "await", `{"id":"r","timeout":"10ms"}`, 200, `"pending"`},
		{agent, "approve", vote, 404, `"not_found"`},
		{agent, "principals", `{}`, 403, `"forbidden"`},
		{maya, "inspect", `{"id":"r"}`, 200, `"can":["approve"`},
		{maya, "approve", `{"id":"r"}`, 400, `version`},
		{maya, "approve", vote, 200, `"approvals":1`},
		{jonas, "approve", vote, 200, `"approvals":2`},
		{agent, "await", `{"id":"r"}`, 200, `"verified":true`},
		{ops, "list", `{}`, 200, `"completed"`},
		{ops, "export", `{"id":"r"}`, 200, `"intent"`},
		{ops, "principals", `{}`, 200, `"maya"`},
		{ops, "tokens", `{}`, 200, `"jonas"`},
		{ops, "describe", `{}`, 200, `"refund"`},
		{"", "describe", `{}`, 401, `"unauthenticated"`},
	} {
		r := s.call(step.token, step.verb, step.body).is(step.status, step.holds)
		described := doc.Paths.Value("/v1/{tenant}/{project}/" + step.verb).Post
		if err := fits(described.RequestBody.Value.Content, step.body); err != nil {
			t.Errorf("the request of %s: %v", step.verb, err)
		}
		if err := fits(described.Responses.Status(r.status).Value.Content, r.body); err != nil {
			t.Errorf("the reply of %s: %v", step.verb, err)
		}
	}
	if fits(doc.Paths.Value("/v1/{tenant}/{project}/propose").Post.RequestBody.Value.Content, `{"kind":1}`) == nil {
		t.Error("the document admits any request")
	}
	if count := s.target.Count(s.get("r").EffectID); count != 1 {
		t.Errorf("the target saw %d refunds", count)
	}
}

func TestBadRequests(t *testing.T) {
	s := start(t, "")
	token, v := s.token("agent"), s.visitor()
	s.call(token, "propose", `{"kind":`).is(400, "invalid JSON")
	s.call(token, "propose", `{"kinds":"refund"}`).is(400, "unknown member")
	s.call(token, "propose", strings.Repeat(" ", api.MaxRequest+1)).is(413, "too_large")
	s.call(token, "propose", `{"kind":"payout","id":"p","action":{"amount":1,"note":"`+token+`"}}`).is(400, "restricted_content", "!"+token)
	s.call(token, "suggest", "").is(404, "unknown_verb")
	s.call(token, "link", "").is(403)
	v.get(billing+"describe").is(405, "POST")
	v.call(token, "/v1/acme/describe", "").is(404, `"error"`)

	refusal := s.call("", "describe", "").is(401)
	for _, r := range []reply{
		s.call(token+"A", "describe", ""),
		s.call(strings.Replace(token, "agent", "ops", 1), "describe", ""),
		v.call(token, "/v1/acme/payroll/describe", ""),
		v.call(strings.Replace(token, "acme", "nobody", 1), "/v1/nobody/billing/describe", ""),
		s.as("maya").post(billing + "describe"),
	} {
		if r.is(401).body != refusal.body || r.header.Get("WWW-Authenticate") == "" {
			t.Errorf("this refusal differs: %s", r.body)
		}
	}
}

func TestTokens(t *testing.T) {
	s := start(t, "")
	other := s.secondCopy()
	kept, dropped := s.token("agent"), s.token("agent --name ci")
	brief := s.token("maya --expires 1ms")
	for line, want := range map[string]string{
		"token issue agent --as ops":               "has a live token",
		"token issue nobody --as ops":              "no active principal",
		"token issue agent --name more --as agent": "admin",
		"token list agent --as maya":               "forbidden",
		"token revoke agent --as maya":             "forbidden",
		"token revoke agent --name ic --as ops":    "has no token",
	} {
		if out, ok := s.try(line); ok || !strings.Contains(out, want) {
			t.Errorf("%s: %s", line, out)
		}
	}
	s.call(brief, "describe", "").is(401)
	s.visitor().at(other.HTTP).call(dropped, billing+"describe", "").is(200, `"agent"`)

	op := s.refund("1")
	waiting := s.startAwait(dropped, op.ID)
	s.cli("token revoke agent --name ci --as agent")
	s.visitor().at(other.HTTP).call(dropped, billing+"describe", "").is(401)
	s.cli("cancel " + op.ID + " --as ops")
	(<-waiting).is(401)
	late := api.IssueTokenRequest{TokenRef: api.TokenRef{Principal: "agent", Name: "ci"}, Digest: events.Sum([]byte(dropped))}
	if _, err := client.Call(t.Context(), s.ops, api.IssueToken, late); api.CodeOf(err) != api.CodeConflict {
		t.Errorf("a late repeat of the issue gave %v", err)
	}

	other.Stop()
	s.Restart()
	s.call(dropped, "describe", "").is(401)
	if list := s.cli("token list --as ops"); strings.Count(list, "\n") != 1 || !strings.Contains(list, "default") || s.stores(kept) {
		t.Errorf("only one token is live, and its secret is stored nowhere: %s", list)
	}

	const attempt = `"id":"d","nonce":"0123456789abcdef"`
	s.call(kept, "begin", `{"kind":"deploy","action":{},`+attempt+`}`).is(200, `"next":"run"`)
	s.cli("principal revoke agent --as ops")
	s.call(kept, "describe", "").is(401)
	s.call(kept, "finish", `{"outcome":"succeeded",`+attempt+`}`).is(200, `"completed"`)
}

func TestPassesAreBounded(t *testing.T) {
	s := start(t, "")
	issue := func(name string) error {
		_, err := client.Call(t.Context(), s.ops, api.IssueToken, api.IssueTokenRequest{TokenRef: api.TokenRef{Name: name}, Digest: events.Sum([]byte(name))})
		return err
	}
	oldest, token := s.link("ops"), s.token("ops")
	for i := range 16 {
		must(client.Call(t.Context(), s.ops, api.IssueLink, api.LinkRequest{Digest: events.Sum([]byte{byte(i)})}))
		if err := issue(fmt.Sprint(i)); (api.CodeOf(err) == api.CodeTooLarge) != (i == 15) {
			t.Fatalf("token %d: %v", i+2, err)
		}
	}
	s.visitor().get(oldest).is(401)
	s.call(token, "token-revoke", `{"name":"0"}`).is(200)
	if err := issue("15"); err != nil || issue("15") != nil {
		t.Errorf("a revocation makes room, and a repeat is no conflict: %v", err)
	}
}

func TestShutdownAnswersThoseWhoWait(t *testing.T) {
	s := start(t, "")
	waiting := s.startAwait(s.token("agent"), s.refund("1").ID)
	s.Stop()
	(<-waiting).is(200, `"pending"`)
}

// writeCertificate puts a new self-signed certificate and its key in one file, and returns a client that trusts only that.
func writeCertificate(t *testing.T, file string) *http.Transport {
	key := ed25519.NewKeyFromSeed([]byte(rand.Text() + "000000"))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	both := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}), certificate...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true, ForceAttemptHTTP2: true}
}

func TestTLS(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tls.pem")
	trusting := writeCertificate(t, file)
	s := start(t, fmt.Sprintf("web: {url: 'https://inbox.example/', tls: {cert: %q, key: %[1]q}}", file))
	v := s.visitor()
	v.client.Transport, v.client.CheckRedirect = trusting, func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	v.call(s.token("agent"), billing+"describe", "").is(200)

	link, onPublicURL := strings.CutPrefix(s.cli("link --as maya"), "https://inbox.example")
	cookie := must(http.ParseSetCookie(v.post(link).is(303).header.Get("Set-Cookie")))
	if !onPublicURL || !strings.HasPrefix(cookie.Name, "__Host-") || !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("the link is %s and the cookie %s", link, cookie)
	}
	v.get(queue).is(200, "maya")

	renewed := &http.Client{Transport: writeCertificate(t, file)}
	process.Eventually(t, "the renewed certificate is served", func() bool {
		response, err := renewed.Get(s.HTTP + "/healthz")
		return err == nil && response.Body.Close() == nil
	})
}
