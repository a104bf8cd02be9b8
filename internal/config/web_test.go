package config_test

import (
	"strings"
	"testing"

	"countersign.example/countersign/internal/config"
)

func TestWebFaultsNameTheirLine(t *testing.T) {
	const provider = "issuer: 'https://id.example', client_id: c"
	for _, c := range []struct{ web, groups, want string }{
		{web: "url: inbox.example", want: "web.yaml:1: web.url is a scheme and a host"},
		{web: "url: 'https://example.com/inbox'", want: "with no path"},
		{web: "url: 'http://example.com', tls: {cert: c, key: k}", want: "starts with https://"},
		{web: "tls: {cert: c}", want: "both cert and key"},
		{web: "oidc: {issuer: 'http://id.example', client_id: c}", want: "https:// URL"},
		{web: "oidc: {issuer: 'https://id.example'}", want: "client_id"},
		{web: "url: 'http://example.com', oidc: {" + provider + "}", want: "starts with https://"},
		{web: "oidc: {roles_for: 1h, " + provider + "}", want: "before a session ends"},
		{web: "oidc: {client_secret: {env: A, file: b}, " + provider + "}", want: "say where the secret is"},
		{groups: "Finance team: [voter]", want: `web.yaml:2: Finance team: role "voter" is not defined`},
		{groups: "it: [admin]", want: "web.yaml:2: it: a group cannot give the admin role"},
	} {
		text := "web: {" + c.web + "}\ntenants: {t: {projects: {p: {groups: {" + c.groups + "}}}}}\n"
		if _, err := config.Parse("web.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s%s: %v", c.web, c.groups, err)
		}
	}
}
