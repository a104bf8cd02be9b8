package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"countersign.example/countersign/connectors/secret"
	"countersign.example/countersign/events"
	"countersign.example/countersign/internal/invalid"
	"countersign.example/countersign/policy"
)

// Web configures the inbox and the HTTP API.
type Web struct {
	// URL is where people's browsers reach the inbox. Links are built on it.
	URL string `yaml:"url"`
	TLS *TLS   `yaml:"tls"`
	// Session is how long a sign-in lasts.
	Session events.Duration `yaml:"session"`
	OIDC    *OIDC           `yaml:"oidc"`
}

// TLS names the PEM files with which review-service serves HTTPS.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
}

// OIDC is the identity provider at which people sign in.
type OIDC struct {
	Issuer   string `yaml:"issuer"`
	ClientID string `yaml:"client_id"`
	// ClientSecret is left out for a public client.
	ClientSecret *secret.Ref `yaml:"client_secret"`
	// Scopes are asked for besides openid.
	Scopes      []string `yaml:"scopes"`
	GroupsClaim string   `yaml:"groups_claim"`
	// RolesFor is how long roles, and so votes, stay valid without another sign-in.
	RolesFor events.Duration `yaml:"roles_for"`
}

const (
	defaultSession  = events.Duration(8 * time.Hour)
	defaultRolesFor = events.Duration(14 * 24 * time.Hour)
)

func (w *Web) fillDefaults() {
	w.URL = strings.TrimSuffix(w.URL, "/")
	w.Session = cmp.Or(w.Session, defaultSession)
	if o := w.OIDC; o != nil {
		o.GroupsClaim, o.RolesFor = cmp.Or(o.GroupsClaim, "groups"), cmp.Or(o.RolesFor, defaultRolesFor)
		if o.Scopes == nil {
			o.Scopes = []string{"profile", "email"}
		}
	}
}

func (w Web) validate() error {
	if w.URL != "" {
		u, err := url.Parse(w.URL)
		switch {
		case err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || w.URL != u.Scheme+"://"+u.Host:
			return invalid.At(errors.New("web.url is a scheme and a host with no path, such as https://countersign.example.com"), "url")
		case w.TLS != nil && u.Scheme != "https":
			return invalid.At(errors.New("with web.tls, web.url starts with https://"), "url")
		}
	}
	if w.TLS != nil && (w.TLS.Cert == "" || w.TLS.Key == "") {
		return invalid.At(errors.New("tls needs both cert and key, each the path of a PEM file"), "tls")
	}
	if w.OIDC == nil {
		return nil
	}
	return invalid.At(w.OIDC.validate(w), "oidc")
}

func (o OIDC) validate(w Web) error {
	switch {
	case !confidential(o.Issuer):
		return invalid.At(errors.New("the issuer is the provider's https:// URL, such as https://login.example.com"), "issuer")
	case o.ClientID == "":
		return errors.New("oidc needs the client_id under which the provider knows Countersign")
	case w.URL != "" && !confidential(w.URL):
		return errors.New("with oidc, web.url starts with https://, so that sign-ins cannot be read on the way")
	case o.RolesFor < w.Session:
		return invalid.At(fmt.Errorf("roles (%s) would lapse before a session ends (%s); lengthen roles_for or shorten web.session",
			o.RolesFor, w.Session), "roles_for")
	case o.ClientSecret != nil:
		return invalid.At(o.ClientSecret.Validate(), "client_secret")
	}
	return nil
}

// confidential is true of a URL whose traffic is encrypted or never leaves the machine.
func confidential(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// checkGroups keeps the admin role from the provider: whoever edits a group there could otherwise rewrite the policy.
func (p Project) checkGroups(compiled *policy.Policy) error {
	for _, group := range slices.Sorted(maps.Keys(p.Groups)) {
		err := compiled.CheckPrincipal(events.Principal{Name: "member", Roles: p.Groups[group]})
		if placed, ok := errors.AsType[*invalid.Error](err); ok {
			err = placed.Err
		}
		if slices.Contains(p.Groups[group], policy.RoleAdmin) {
			err = errors.New("a group cannot give the admin role; list admins under principals")
		}
		if err != nil {
			return invalid.At(err, "groups", group)
		}
	}
	return nil
}

// RolesOf are the roles that members of the groups hold in the project, sorted.
func (p Project) RolesOf(groups []string) []string {
	var roles []string
	for _, group := range groups {
		roles = append(roles, p.Groups[group]...)
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}
