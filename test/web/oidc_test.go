package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"countersign.example/countersign/api"
	"countersign.example/countersign/client"
	"countersign.example/countersign/events"
	"countersign.example/countersign/test/process"
)

type ssoSite struct {
	*site
	provider *mockoidc.MockOIDC
}

// startWithProvider takes further members of the web section and of its oidc section.
func startWithProvider(t *testing.T, web, oidc string) ssoSite {
	provider := must(mockoidc.Run())
	t.Cleanup(func() { _ = provider.Server.Close() })
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte(provider.ClientSecret), 0o600); err != nil {
		t.Fatal(err)
	}
	return ssoSite{start(t, fmt.Sprintf("web: {oidc: {issuer: %q, client_id: %q, client_secret: {file: %q}, scopes: [profile, groups], %s}, %s}",
		provider.Issuer(), provider.ClientID, secret, oidc, web)), provider}
}

func person(subject, name string, groups ...string) *mockoidc.MockUser {
	return &mockoidc.MockUser{Subject: subject, PreferredUsername: name, Groups: groups}
}

// authorize goes to the provider and back, up to the page that would finish the sign-in.
func (s ssoSite) authorize(v *visitor, who *mockoidc.MockUser, next string, alter func(url.Values)) reply {
	s.t.Helper()
	s.provider.QueueUser(who)
	to := must(url.Parse(strings.TrimPrefix(v.post("/signin", "next", next).is(200).header.Get("Refresh"), "0; url=")))
	query := to.Query()
	alter(query)
	to.RawQuery = query.Encode()
	return send(s.t, v.client, http.MethodGet, to.String(), "").is(200)
}

func (v *visitor) finish(callback reply) reply {
	v.t.Helper()
	return v.post("/signin/callback", "code", callback.field("code"), "state", callback.field("state"))
}

func (s ssoSite) signIn(who *mockoidc.MockUser, next string) (*visitor, reply) {
	s.t.Helper()
	v := s.visitor()
	return v, v.finish(s.authorize(v, who, next, func(url.Values) {}))
}

func (r reply) me() string { return r.is(200).find(`id="me">([^<]*)`) }

func (s *site) principal(name string) api.Principal {
	all := must(client.Call(s.t.Context(), s.ops, api.Principals, struct{}{})).Principals
	return all[slices.IndexFunc(all, func(p api.Principal) bool { return p.Name == name })]
}

func TestGroupsGiveAndTakeRoles(t *testing.T) {
	s := startWithProvider(t, "", "")
	op := s.refund("1")
	next := s.visitor().get(pageOf(op)).is(401).field("next")
	ana, page := s.signIn(person("1", "Ana.López@example.com", "Finance team", "unmapped"), next)
	name := page.is(200, `data-source="`+pageOf(op)).me()
	admitted := s.principal(name)
	if !strings.HasPrefix(name, "ana-l-pez-") || !slices.Equal(admitted.Roles, []string{"reviewer"}) {
		t.Fatalf("she became %+v", admitted)
	}
	ana.submit(pageOf(op), "verb", "approve").is(200, "1 of 2")
	ana.get("/queue/acme/payroll").is(401)

	if _, page := s.signIn(person("1", "renamed", "Finance team"), "//other.example/r/a/b"); page.me() != name || s.principal(name).SignIn != admitted.SignIn {
		t.Errorf("a second sign-in changed the control chain: %+v", s.principal(name))
	}
	_, page = s.signIn(person("1", "ana", "Finance team", "payroll"), "/")
	page.is(200, "Your projects", "acme / billing", "acme / payroll")

	_, page = s.signIn(person("1", "ana", "payroll"), queue)
	page.is(403, "no role")
	ana.get(pageOf(op)).is(404)
	s.awaitStatus(op.ID, events.StatusBlocked)
}

func TestAPersonAndAKeyNeverShareAName(t *testing.T) {
	s := startWithProvider(t, "", "")
	before := s.principal("ops")
	v, page := s.signIn(person("ops", "ops", "Finance team"), "/")
	name := page.me()
	_, twin := s.signIn(person("2", "ops", "Finance team"), "/")
	if after := s.principal("ops"); name == "ops" || twin.me() == name || after.Key != before.Key || len(after.Roles) != 3 {
		t.Fatalf("they are %s and %s, and ops is %+v", name, twin.me(), after)
	}
	for _, line := range []string{"principal add " + name + " --roles admin", "principal add " + name, "token issue " + name} {
		if out, ok := s.try(line + " --as ops"); ok || !strings.Contains(out, "signs in") {
			t.Errorf("%s: %s", line, out)
		}
	}

	s.cli("principal revoke " + name + " --as ops")
	v.get(queue).is(401)
	_, page = s.signIn(person("ops", "someone-new", "Finance team", "on-call"), "/")
	page.is(403)
}

func TestASignInMustBeThisBrowsersOwn(t *testing.T) {
	s := startWithProvider(t, "", "")
	who, v := person("1", "ana", "Finance team"), s.visitor()
	callback := s.authorize(v, who, "/", func(url.Values) {})
	v.get(queue).is(401) // The provider's GET alone signs nobody in.
	s.visitor().finish(callback).is(400, "another browser")
	v.post("/signin/callback", "code", callback.field("code"), "state", "other").is(400)
	v.finish(s.authorize(v, who, "/", func(q url.Values) { q.Set("nonce", "other") })).is(502)
	v.finish(s.authorize(v, who, "/", func(q url.Values) { q.Set("code_challenge", "other") })).is(502)
	v.get("/signin/callback?error=access_denied").is(403)
	v.get(queue).is(401)

	v.at(s.secondCopy().HTTP).finish(s.authorize(v, who, "/", func(url.Values) {})).me()
}

func TestRolesLapse(t *testing.T) {
	s := startWithProvider(t, "session: 3s", "roles_for: 3s")
	op := s.refund("1")
	base := must(url.Parse(s.HTTP))
	var ana *visitor
	var cookies []*http.Cookie
	process.Eventually(t, "she has voted within one short session", func() bool {
		var page reply
		if ana, page = s.signIn(person("1", "ana", "Finance team"), queue); page.status == 200 {
			cookies = ana.client.Jar.Cookies(base)
			ana.post(pageOf(op), "form", page.field("form"), "verb", "approve", "version", "1")
		}
		return len(s.get(op.ID).Votes) == 1
	})

	s.awaitStatus(op.ID, events.StatusBlocked)
	if roles := s.principal(s.get(op.ID).Votes[0].By).Roles; len(roles) != 0 {
		t.Errorf("she still holds %v", roles)
	}
	ana.client.Jar.SetCookies(base, cookies) // The server ends the session even if a browser keeps the cookie.
	process.Eventually(t, "the session has ended", func() bool { return ana.get(queue).status == 401 })
}
